package kafka

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"pgcdc/record/fault"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
)

const (
	clientID       = "pgcdc"
	connectTimeout = 10 * time.Second
	requestTimeout = 30 * time.Second
	// brokerTimeoutMs is shorter than requestTimeout so that the broker's own
	// account of a delay arrives before the client gives up.
	brokerTimeoutMs = 25_000
	// maxIdle is below the time after which brokers and cloud load balancers
	// drop a quiet connection.
	maxIdle = 3 * time.Minute
	// maxInflated bounds what corrupt or foreign data can make the client allocate.
	maxInflated = 1 << 30
)

// conn is an authenticated connection that carries one request at a time.
type conn struct {
	socket      net.Conn // under TLS, so that closing never waits to say goodbye
	writer      io.Writer
	reader      *bufio.Reader
	versions    map[protocol.ApiKey]apiversions.ApiKeyResponse
	timeout     time.Duration
	correlation int32
	lastUsed    time.Time
	expires     time.Time // zero unless the SASL session has a lifetime
	mutedUntil  time.Time // the end of the last throttle
}

func connect(ctx context.Context, address string, config Config) (*conn, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, fault.Permanent(err, "write each broker as host:port")
	}
	socket, err := (&net.Dialer{Timeout: connectTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	stream := socket
	if config.TLS != nil {
		settings := config.TLS.Clone()
		if settings.ServerName == "" {
			settings.ServerName = host
		}
		stream = tls.Client(socket, settings)
	}
	c := &conn{socket: socket, writer: stream, reader: bufio.NewReader(stream), timeout: connectTimeout}
	err = c.interruptibly(ctx, func(c *conn) error {
		if err := c.negotiate(); err != nil || config.SASL == nil {
			return err
		}
		return c.authenticate(ctx, config.SASL)
	})
	c.timeout = requestTimeout
	return c, err
}

// interruptibly runs exchange, and leaves the connection open only if it succeeds.
func (c *conn) interruptibly(ctx context.Context, exchange func(*conn) error) error {
	stop := context.AfterFunc(ctx, c.close)
	err := exchange(c)
	if !stop() {
		return ctx.Err()
	}
	if err != nil {
		c.close()
	}
	return err
}

func (c *conn) close() { _ = c.socket.Close() }

// fresh reports whether the broker can be expected to accept another request.
func (c *conn) fresh() bool {
	return time.Since(c.lastUsed) < maxIdle && (c.expires.IsZero() || time.Now().Before(c.expires))
}

func (c *conn) negotiate() error {
	c.versions = map[protocol.ApiKey]apiversions.ApiKeyResponse{protocol.ApiVersions: {}}
	response, err := roundTrip[*apiversions.Response](c, &apiversions.Request{})
	if err != nil {
		return err
	}
	for _, api := range response.ApiKeys {
		c.versions[protocol.ApiKey(api.ApiKey)] = api
	}
	return refused(response.ErrorCode, "", "")
}

// version returns the highest version of api, from lowest to highest, that the broker speaks.
func (c *conn) version(api protocol.ApiKey, lowest, highest int16) (int16, error) {
	offered, ok := c.versions[api]
	if !ok || offered.MaxVersion < lowest || offered.MinVersion > highest {
		return 0, fault.Permanent(fmt.Errorf("no support for %s requests of versions %d to %d", api, lowest, highest), fixUnsupported)
	}
	return min(offered.MaxVersion, highest), nil
}

func roundTrip[Response protocol.Message](c *conn, request protocol.Message) (response Response, err error) {
	api := request.ApiKey()
	version, err := c.version(api, api.MinVersion(), api.MaxVersion())
	if err != nil {
		return response, err
	}
	frame, err := c.exchange(request, version, nil)
	if err != nil {
		return response, err
	}
	_, message, err := protocol.ReadResponse(bytes.NewReader(frame), api, version)
	if err != nil {
		return response, fmt.Errorf("decode the answer to %s: %w", api, err)
	}
	return message.(Response), nil
}

// frameHeaderSize covers a response's length and correlation id.
const frameHeaderSize = 8

// exchange sends request and returns the complete response, in buffer if it fits.
func (c *conn) exchange(request protocol.Message, version int16, buffer []byte) ([]byte, error) {
	c.correlation++
	c.lastUsed = time.Now()
	if err := c.socket.SetDeadline(c.lastUsed.Add(c.timeout)); err != nil {
		return nil, err
	}
	if err := protocol.WriteRequest(c.writer, version, c.correlation, clientID, request); err != nil {
		return nil, err
	}
	header, err := c.reader.Peek(frameHeaderSize)
	if bytes.HasPrefix(header, []byte{0x15, 0x03}) && c.correlation == 1 { // a TLS alert
		return nil, fault.Permanent(errors.New("it expects TLS"), "turn TLS on, or use the broker's plain-text port")
	}
	if err != nil {
		return nil, err
	}
	size, correlation := binary.BigEndian.Uint32(header), int32(binary.BigEndian.Uint32(header[4:]))
	if size < 4 || size > maxInflated || correlation != c.correlation {
		return nil, fault.Advise(errors.New("its answer is not in Kafka's protocol"), "check the broker's host and port")
	}
	frame := slices.Grow(buffer[:0], 4+int(size))[:4+size]
	_, err = io.ReadFull(c.reader, frame)
	return frame, err
}

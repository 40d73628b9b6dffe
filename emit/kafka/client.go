package kafka

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"pgcdc/record/fault"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/sasl"
)

// Config says how to reach a cluster.
type Config struct {
	Brokers     []string       // host:port of at least one broker
	TLS         *tls.Config    // nil is plain text
	SASL        sasl.Mechanism // nil is no authentication; see Mechanism
	Compression string         // lz4 (also when empty), none, gzip, snappy or zstd
}

// Client talks to one cluster and is safe for concurrent use. Each request has
// a connection to itself, so a waiting fetch delays nothing else.
type Client struct {
	// sharing is as in [Client.Share].
	sharing atomic.Bool

	config Config
	life   context.Context
	end    context.CancelCauseFunc
	// hangsAfter is how long a read waits for an open transaction.
	hangsAfter time.Duration

	mu       sync.Mutex
	idle     map[string][]*conn           // by address
	contacts []string                     // whom to ask about the cluster, best first
	allowed  map[string]map[string]string // what the topic policy allows, by kind of topic
}

// Dial returns a client that connects when it is first used.
func Dial(config Config) *Client {
	c := &Client{config: config, idle: map[string][]*conn{}, contacts: slices.Clone(config.Brokers), allowed: map[string]map[string]string{}}
	c.life, c.end = context.WithCancelCause(context.Background())
	c.hangsAfter = transactionTimeoutMs*time.Millisecond + 30*time.Second // brokers look for timeouts every 10 s
	// A broker that hangs must not be the first choice of every new client.
	rand.Shuffle(len(c.contacts), func(i, j int) { c.contacts[i], c.contacts[j] = c.contacts[j], c.contacts[i] })
	return c
}

// Close closes every connection and fails the calls in progress.
func (c *Client) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.end(errClosed)
	for address := range c.idle {
		c.dropIdle(address)
	}
}

// call sends one request, once, to the broker at address.
func call[Response protocol.Message](ctx context.Context, c *Client, address string, request protocol.Message) (response Response, err error) {
	err = c.use(ctx, address, func(conn *conn) error {
		response, err = roundTrip[Response](conn, request)
		return err
	})
	return response, err
}

// callAny sends a request that only reads to any broker.
func callAny[Response protocol.Message](ctx context.Context, c *Client, request protocol.Message) (response Response, err error) {
	err = c.useAny(ctx, func(conn *conn) error {
		response, err = roundTrip[Response](conn, request)
		return err
	})
	return response, err
}

// useAny tries an exchange that only reads on one broker after another, until
// one of them answers.
func (c *Client) useAny(ctx context.Context, exchange func(*conn) error) error {
	c.mu.Lock()
	contacts := slices.Clone(c.contacts)
	c.mu.Unlock()
	if len(contacts) == 0 {
		return fault.Permanent(errors.New("no Kafka broker is set"), "give the host:port of at least one broker")
	}
	var cause error
	for _, address := range contacts {
		wasConnected := c.hasIdle(address)
		err := c.use(ctx, address, exchange)
		if wasConnected && hungUp(err) {
			err = c.use(ctx, address, exchange)
		}
		if err == nil {
			c.prefer(address)
			return nil
		}
		if c.interruption(ctx) != nil {
			return err
		}
		if hungUp(err) {
			err = c.explainHangUp(ctx, address, err)
		}
		if !fault.IsPermanent(cause) {
			cause = err
		}
	}
	return fmt.Errorf("%w: %w", errUnreachable, cause)
}

// use lends a connection to exchange. Ending ctx or the client closes the
// connection, which is the only way to interrupt it.
func (c *Client) use(ctx context.Context, address string, exchange func(*conn) error) error {
	if err := c.interruption(ctx); err != nil {
		return err
	}
	either, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.life, cancel)()
	conn, err := c.acquire(either, address)
	if err == nil {
		err = conn.interruptibly(either, exchange)
	}
	if err == nil {
		c.release(address, conn)
		return nil
	}
	if err := c.interruption(ctx); err != nil {
		return fmt.Errorf("broker %s: %w", address, err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dropIdle(address) // What broke this connection has probably broken its siblings.
	return fmt.Errorf("broker %s: %w", address, explainTLS(err))
}

func (c *Client) interruption(ctx context.Context) error {
	return cmp.Or(ctx.Err(), context.Cause(c.life))
}

func (c *Client) acquire(ctx context.Context, address string) (*conn, error) {
	for {
		conn := c.takeIdle(address)
		if conn == nil {
			return connect(ctx, address, c.config)
		}
		if conn.fresh() {
			return conn, nil
		}
		conn.close()
	}
}

// takeIdle passes over a throttled connection, on which a request could time out unread.
func (c *Client) takeIdle(address string) *conn {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, conn := range slices.Backward(c.idle[address]) {
		if !conn.muted() {
			c.idle[address] = slices.Delete(c.idle[address], i, i+1)
			return conn
		}
	}
	return nil
}

func (c *Client) hasIdle(address string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.idle[address]) > 0
}

func (c *Client) release(address string, conn *conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle[address] = append(c.idle[address], conn)
	if c.life.Err() != nil {
		c.dropIdle(address)
	}
}

// dropIdle requires c.mu.
func (c *Client) dropIdle(address string) {
	for _, conn := range c.idle[address] {
		conn.close()
	}
	delete(c.idle, address)
}

// prefer makes address the first contact. Asking the same broker every time
// keeps the client's view of the cluster from going backwards.
func (c *Client) prefer(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.Index(c.contacts, address)
	c.contacts[0], c.contacts[i] = c.contacts[i], c.contacts[0]
}

// learn adds a contact, so that the client outlives the brokers it was given.
func (c *Client) learn(address string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !slices.Contains(c.contacts, address) {
		c.contacts = append(c.contacts, address)
	}
}

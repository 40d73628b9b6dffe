package slot

import (
	"context"
	"net"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

// socket wraps the connection beneath TLS. Only there can we see how much the server
// has sent: a read above TLS returns one record, however many are waiting.
//
// Once it is buffered, only receive asks the kernel for data.
type socket struct {
	net.Conn
	buffer, unread []byte
}

// errNothingUnread is a timeout, since any other error would end the TLS connection.
var errNothingUnread = os.ErrDeadlineExceeded

// connect opens a connection, and returns the socket beneath it too. It changes config.
func connect(ctx context.Context, config *pgconn.Config) (pg *pgconn.PgConn, last *socket, err error) {
	dial := config.DialFunc
	config.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		last = &socket{Conn: conn}
		return last, nil
	}
	pg, err = pgconn.ConnectConfig(ctx, config)
	return pg, last, err
}

func (s *socket) startBuffering() { s.buffer = make([]byte, blockBytes) }

// receive takes the bytes that the kernel has, or waits until some arrive. All that was
// received before must have been read.
func (s *socket) receive(timeout time.Duration) (n int, err error) {
	if err := s.SetReadDeadline(time.Now().Add(timeout)); err != nil {
		return 0, err
	}
	n, err = s.Conn.Read(s.buffer)
	s.unread = s.buffer[:n]
	return n, err
}

func (s *socket) Read(p []byte) (int, error) {
	switch {
	case s.buffer == nil:
		return s.Conn.Read(p)
	case len(s.unread) == 0:
		return 0, errNothingUnread
	}
	n := copy(p, s.unread)
	s.unread = s.unread[n:]
	return n, nil
}

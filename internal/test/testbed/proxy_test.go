package testbed_test

import (
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
)

func TestProxyFaults(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	proxy, err := testbed.StartProxy(listener.Addr().String())
	require.NoError(t, err)
	defer proxy.Stop()

	dial := func() net.Conn {
		conn, err := net.Dial("tcp", proxy.Addr())
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	connect := func() (client, server net.Conn) {
		client = dial()
		server, err := listener.Accept()
		require.NoError(t, err)
		t.Cleanup(func() { server.Close() })
		return client, server
	}
	send := func(conn net.Conn) {
		_, err := conn.Write([]byte("x"))
		require.NoError(t, err)
	}
	receive := func(conn net.Conn, timeout time.Duration) error {
		require.NoError(t, conn.SetReadDeadline(time.Now().Add(timeout)))
		_, err := conn.Read(make([]byte, 1))
		return err
	}

	client, server := connect()
	proxy.Delay(50 * time.Millisecond)
	sent := time.Now()
	send(server)
	require.NoError(t, receive(client, time.Minute))
	require.GreaterOrEqual(t, time.Since(sent), 50*time.Millisecond)

	proxy.Blackhole()
	send(client)
	require.NoError(t, client.Close())
	require.ErrorIs(t, receive(server, 200*time.Millisecond), os.ErrDeadlineExceeded)
	proxy.Heal()
	require.NoError(t, receive(server, time.Minute))
	require.ErrorIs(t, receive(server, time.Minute), io.EOF)

	client, server = connect()
	proxy.Cut()
	for _, conn := range []net.Conn{client, server, dial()} {
		require.ErrorIs(t, receive(conn, time.Minute), io.EOF)
	}
	proxy.Heal()
	client, server = connect()
	send(client)
	require.NoError(t, receive(server, time.Minute))
}

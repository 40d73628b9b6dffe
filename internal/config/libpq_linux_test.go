package config

import (
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestLibpqsParametersReachTheSocket(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	option := func(parameters string, level, name int) (value int) {
		settings, err := ParsePostgres("host=127.0.0.1 " + parameters)
		require.NoError(t, err)
		require.Empty(t, settings.RuntimeParams)
		conn, err := settings.DialFunc(t.Context(), "tcp", listener.Addr().String())
		require.NoError(t, err)
		defer conn.Close()
		raw, err := conn.(syscall.Conn).SyscallConn()
		require.NoError(t, err)
		require.NoError(t, raw.Control(func(fd uintptr) { value, err = unix.GetsockoptInt(int(fd), level, name) }))
		require.NoError(t, err)
		return value
	}
	assert.Equal(t, 1, option("", unix.SOL_SOCKET, unix.SO_KEEPALIVE))
	assert.Equal(t, 0, option("keepalives=0 keepalives_idle=7", unix.SOL_SOCKET, unix.SO_KEEPALIVE))
	assert.Equal(t, 7, option("keepalives=1 keepalives_idle=7", unix.IPPROTO_TCP, unix.TCP_KEEPIDLE))
	assert.Equal(t, 8, option("keepalives_interval=8", unix.IPPROTO_TCP, unix.TCP_KEEPINTVL))
	assert.Equal(t, 3, option("keepalives_count=3", unix.IPPROTO_TCP, unix.TCP_KEEPCNT))
	assert.Equal(t, 4000, option("tcp_user_timeout=4000", unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT))
}

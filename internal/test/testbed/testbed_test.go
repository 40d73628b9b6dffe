package testbed_test

import (
	"net"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
)

func TestFreeAddrIsClaimedAndCanBeListenedOn(t *testing.T) {
	addr, err := testbed.FreeAddr()
	require.NoError(t, err)
	_, err = net.ListenPacket("udp", addr) // as another process would, to claim it
	require.ErrorIs(t, err, syscall.EADDRINUSE)
	listener, err := net.Listen("tcp", addr)
	require.NoError(t, err)
	require.NoError(t, listener.Close())
}

// Package testbed starts throwaway servers for tests, benchmarks and the demo:
// Postgres, Kafka, a schema registry, a faulty TCP proxy, and pgcdc itself.
//
// Everything listens on 127.0.0.1, or after [EnterPrivateNetwork] on an address
// that only that network has, and keeps its files in a temporary folder that Stop
// removes. On Linux a server also dies with the process that started it, however
// that process ends.
package testbed

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
)

const (
	loopback    = "127.0.0.1"
	privateHost = "10.99.0.1"
	// FarHost is the same machine, through the link of [StartLongLink].
	FarHost = "10.99.0.2"

	privateNetworkVariable = "PGCDC_TEST_IN_PRIVATE_NETWORK"
)

var inPrivateNetwork = os.Getenv(privateNetworkVariable) != ""

// host is the address that servers listen on.
func host() string {
	if inPrivateNetwork {
		return privateHost
	}
	return loopback
}

// Ports come from below the range that kernels give to outgoing connections,
// which could otherwise take one while its server is starting or restarting.
const firstPort, portCount = 10000, 22000

// portClaims keeps a UDP socket open on each port that was handed out. That leaves the port free
// for TCP, and keeps the tests of other packages from choosing it before its server listens.
var portClaims sync.Map

// FreeAddr returns a host:port that nothing listens on and that no running
// test process has been given before.
func FreeAddr() (string, error) {
	var err error
	for range 1000 {
		addr := net.JoinHostPort(host(), strconv.Itoa(firstPort+rand.IntN(portCount)))
		var claim net.PacketConn
		if claim, err = net.ListenPacket("udp", addr); err != nil {
			continue
		}
		portClaims.Store(addr, claim)
		var listener net.Listener
		if listener, err = net.Listen("tcp", addr); err == nil {
			return addr, listener.Close()
		}
	}
	return "", fmt.Errorf("find a free port: %w", err)
}

func portOf(addr string) string {
	return addr[len(host())+1:]
}

// run runs cmd to its end, and puts its output in the error if it fails.
func run(cmd *exec.Cmd) error {
	p, err := start(cmd, killWithParent)
	if err != nil {
		return err
	}
	<-p.done
	if !cmd.ProcessState.Success() {
		return p.failure("failed with " + cmd.ProcessState.String())
	}
	return nil
}

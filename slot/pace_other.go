//go:build !linux

package slot

import (
	"net"
	"time"
)

func shortestRoundTrip(*net.TCPConn) (roundTrip time.Duration, known bool) { return 0, false }

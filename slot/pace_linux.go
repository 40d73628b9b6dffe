package slot

import (
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// shortestRoundTrip is the kernel's own measure, which a busy process does not spoil.
func shortestRoundTrip(conn *net.TCPConn) (roundTrip time.Duration, known bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, false
	}
	_ = raw.Control(func(fd uintptr) { // if it fails, the round trip stays unknown
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			roundTrip, known = time.Duration(info.Min_rtt)*time.Microsecond, info.Min_rtt > 0
		}
	})
	return roundTrip, known
}

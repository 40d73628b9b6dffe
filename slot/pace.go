package slot

import (
	"net"
	"time"
)

// The server sends each message with a call of its own. While the receive window
// is open each becomes a packet, which costs both ends more than decoding it.
// Once the window has closed, the server's kernel joins them into large ones. So
// in a backlog the reader pauses whenever it has drained the socket, for long
// enough to close the window. A quiet stream is read at once.
const (
	// A transaction sent this long after its commit is part of a backlog.
	backlogAge   = 50 * time.Millisecond
	backlogPause = 15 * time.Millisecond
	// A read smaller than this has drained the socket.
	drainedBytes = 8 << 10

	loopbackBufferBytes = 32 << 10
)

// narrowWindow keeps the kernel from growing the window past what a pause fills.
// That is done only on one machine: over a network it would cap the rate.
func narrowWindow(conn net.Conn) {
	tcp, isTCP := conn.(*net.TCPConn)
	if peer, ok := conn.RemoteAddr().(*net.TCPAddr); isTCP && ok && peer.IP.IsLoopback() {
		_ = tcp.SetReadBuffer(loopbackBufferBytes) // without it the stream is only slower
	}
}

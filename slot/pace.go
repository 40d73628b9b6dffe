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
)

// A link carries one window in each round trip.
const (
	// wantedRate, in bytes a second, is several times what a server can decode.
	wantedRate = 256 << 20
	// Linux by default gives no program a larger buffer than mostBufferBytes.
	leastBufferBytes, mostBufferBytes = 32 << 10, 208 << 10
)

// narrowWindow keeps the kernel from growing the window past what a pause fills,
// as far as the link's round trip allows. A long link is left to the kernel.
func narrowWindow(conn net.Conn) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return
	}
	roundTrip, known := shortestRoundTrip(tcp)
	needed := max(int(wantedRate*roundTrip.Seconds()), leastBufferBytes)
	if known && needed <= mostBufferBytes {
		_ = tcp.SetReadBuffer(needed) // without it the stream is only slower
	}
}

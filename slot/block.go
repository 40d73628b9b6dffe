package slot

import (
	"encoding/binary"
	"iter"

	"pgcdc/record"
)

// The layout of the server's frames: a type and a length, then for CopyData
// either 'w', two LSNs, a time and a message, or 'k', an LSN, a time and a flag.
// A DataRow of a range has a count, and then an LSN and a message, each after its length.
const (
	headerBytes    = 5
	walDataBytes   = headerBytes + 25
	keepaliveBytes = headerBytes + 18
	dataRowBytes   = headerBytes + 18
)

// layout says where a frame has its LSN and its message. The first is 0 if it has neither.
func layout(frame []byte) (lsnAt, messageAt int) {
	switch {
	case frame[0] == 'D':
		return headerBytes + 6, dataRowBytes
	case frame[0] != 'd':
		return 0, 0
	case frame[headerBytes] == 'w':
		return headerBytes + 1, walDataBytes
	}
	return headerBytes + 1, keepaliveBytes
}

// contents returns a whole frame's LSN and its message, which may be nil. It is not ok if it has neither.
func contents(frame []byte) (lsn record.LSN, message []byte, ok bool) {
	lsnAt, messageAt := layout(frame)
	if lsnAt == 0 {
		return 0, nil, false
	}
	if len(frame) > messageAt {
		message = frame[messageAt:]
	}
	return record.LSN(binary.BigEndian.Uint64(frame[lsnAt:])), message, true
}

// Block holds complete messages, exactly as they were read from the socket.
type Block struct {
	data []byte
	// Backlog says that the server is working through old transactions, so more
	// is about to come.
	Backlog bool
}

// Messages yields each pgoutput message with its LSN. A nil message says that
// every transaction that commits before the LSN has been sent.
func (b *Block) Messages() iter.Seq2[record.LSN, []byte] {
	return func(yield func(record.LSN, []byte) bool) {
		for data := b.data; len(data) > 0; {
			size := frameSize(data)
			if lsn, message, ok := contents(data[:size]); ok && !yield(lsn, message) {
				return
			}
			data = data[size:]
		}
	}
}

func frameSize(frame []byte) int { return 1 + int(binary.BigEndian.Uint32(frame[1:])) }

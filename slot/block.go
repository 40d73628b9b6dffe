package slot

import (
	"encoding/binary"
	"iter"

	"pgcdc/record"
)

// The layout of the server's frames: a type and a length, then for CopyData
// either 'w', two LSNs, a time and a message, or 'k', an LSN, a time and a flag.
const (
	headerBytes    = 5
	walDataBytes   = headerBytes + 25
	keepaliveBytes = headerBytes + 18
)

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
		for data := b.data; len(data) > 0; data = data[frameSize(data):] {
			if data[0] != 'd' {
				continue
			}
			var message []byte
			if data[headerBytes] == 'w' {
				message = data[walDataBytes:frameSize(data)]
			}
			if !yield(record.LSN(binary.BigEndian.Uint64(data[headerBytes+1:])), message) {
				return
			}
		}
	}
}

func frameSize(frame []byte) int { return 1 + int(binary.BigEndian.Uint32(frame[1:])) }

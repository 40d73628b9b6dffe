package decode

import (
	"encoding/binary"
	"errors"
)

var (
	errTruncated = errors.New("it is truncated")
	errTrailing  = errors.New("it has bytes left over")
)

// reader walks a message. Past the end it gives zeros and remembers, so that a
// parser checks once.
type reader struct {
	data      []byte
	truncated bool
}

var zeros [8]byte

func (r *reader) take(n int) []byte {
	if n < 0 || n > len(r.data) {
		r.data, r.truncated = nil, true
		return zeros[:]
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) byte() byte     { return r.take(1)[0] }
func (r *reader) uint16() uint16 { return binary.BigEndian.Uint16(r.take(2)) }
func (r *reader) uint32() uint32 { return binary.BigEndian.Uint32(r.take(4)) }
func (r *reader) uint64() uint64 { return binary.BigEndian.Uint64(r.take(8)) }

func (r *reader) counted() []byte { return r.take(int(r.uint32())) }

func (r *reader) finish() error {
	switch {
	case r.truncated:
		return errTruncated
	case len(r.data) > 0:
		return errTrailing
	}
	return nil
}

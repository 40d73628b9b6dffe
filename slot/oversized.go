package slot

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"
)

// takeOversized reads the rest of a frame that may have values past [Options.MaxValueBytes],
// and returns a block with that frame but without them.
func (r *reader) takeOversized(start []byte) (*Block, error) {
	r.complete = 0 // so that the socket is waited for as long as usual
	rest := io.LimitReader(waitingReader{r}, int64(r.next-len(start)))
	frame, err := dropValues(bufio.NewReaderSize(io.MultiReader(bytes.NewReader(start), rest), blockBytes), r.stream.maxValueBytes)
	if err != nil {
		return nil, err
	}
	if cap(frame) > blockBytes {
		return &Block{data: frame}, r.stream.queued.Acquire(r.stream.ctx, int64(min(cap(frame), queueBytes)))
	}
	block, err := r.stream.acquire(blockBytes)
	if err == nil {
		block.data = append(block.data, frame...)
	}
	return block, err
}

// waitingReader reads the connection as one that blocks, inside a frame.
type waitingReader struct{ *reader }

func (w waitingReader) Read(into []byte) (int, error) {
	n, err := w.await(into)
	if errors.Is(err, io.EOF) {
		return n, io.ErrUnexpectedEOF // or it would pass for the end of the frame
	}
	return n, err
}

func (w waitingReader) await(into []byte) (int, error) {
	for {
		n, err := w.conn.Read(into)
		if !errors.Is(err, errNothingUnread) {
			return n, err
		}
		if n > 0 {
			return n, nil
		}
		if _, err := w.receive(); err != nil {
			return 0, err
		}
	}
}

// dropValues copies a frame. In a row, each value past a limit becomes the kind 'x' and its length.
func dropValues(from *bufio.Reader, limit int) ([]byte, error) {
	c := copier{from: from}
	_, messageAt := layout(c.copy(headerBytes + 1))
	c.copy(max(messageAt-len(c.frame), 0))
	if messageAt > 0 && bytes.ContainsAny(c.copy(1), "IUD") {
		c.copy(4) // the relation
		for c.more() {
			c.copyTuple(limit)
		}
	}
	for c.more() {
		c.copy(from.Buffered())
	}
	if c.err != nil {
		return nil, c.err
	}
	binary.BigEndian.PutUint32(c.frame[1:], uint32(len(c.frame)-1))
	return c.frame, nil
}

// copier gives zeros after its first error, so that its user checks once.
type copier struct {
	from  *bufio.Reader
	frame []byte
	err   error
}

func (c *copier) more() bool {
	if c.err != nil {
		return false
	}
	_, err := c.from.Peek(1)
	if !errors.Is(err, io.EOF) {
		c.err = err
	}
	return err == nil
}

func (c *copier) copy(n int) []byte {
	start := len(c.frame)
	c.frame = slices.Grow(c.frame, n)[:start+n]
	if c.err == nil {
		_, c.err = io.ReadFull(c.from, c.frame[start:])
	}
	return c.frame[start:]
}

func (c *copier) copyTuple(limit int) {
	for columns := binary.BigEndian.Uint16(c.copy(3)[1:]); columns > 0 && c.err == nil; columns-- {
		kindAt := len(c.frame)
		if c.copy(1)[0] != 't' {
			continue
		}
		if length := int(binary.BigEndian.Uint32(c.copy(4))); length <= limit {
			c.copy(length)
		} else if c.err == nil {
			c.frame[kindAt] = 'x'
			_, c.err = c.from.Discard(length)
		}
	}
}

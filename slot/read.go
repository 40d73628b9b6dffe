package slot

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"time"

	"pgcdc/record"
)

const (
	blockBytes = 256 << 10
	// A frame that is larger than the queue counts as filling it.
	queueBytes = 8 * blockBytes
	// One more block stays with the walsender's reader while ranges are read.
	mostBlocks = queueBytes/blockBytes + 1
)

// ErrSilent ends a stream whose server has stopped answering.
var ErrSilent = errors.New("the server fell silent")

// reader fills blocks from the socket.
type reader struct {
	scanner
	link
	pacer pacer
	block *Block
	// complete is the length of the block's complete frames, and next the size of the
	// frame after them, if its header has arrived.
	complete, next int
}

func (s *Stream) newReader(l link) (*reader, error) {
	block, err := s.acquire(blockBytes)
	return &reader{scanner: scanner{stream: s}, link: l, pacer: newPacer(l.socket.Conn), block: block}, err
}

func (s *Stream) read() error {
	r, err := s.newReader(s.link)
	for err == nil {
		err = r.step()
	}
	return err
}

// step reads the socket once, and delivers the complete frames unless more of a backlog is waiting.
func (r *reader) step() error {
	received, err := r.receive()
	if err != nil {
		return err
	}
	if err := r.fill(); err != nil {
		return err
	}
	// The rest of a large frame is known to be on its way.
	drained := received < drainedBytes && r.next <= blockBytes
	// A backlog is delivered in full blocks, since the caller has a fixed cost for each block.
	if r.complete > 0 && (drained || !r.backlog) {
		if err := r.deliver(); err != nil {
			return err
		}
	}
	sent := time.UnixMicro(int64(r.walsender.sendTime) + record.PostgresEpoch)
	if r.walsender.sending && r.backlog && drained && received > 0 && r.pacer.due(time.Since(sent)) {
		r.stream.pauses.Add(1)
		time.Sleep(r.pacer.length)
	}
	return nil
}

// receive waits for data. If the block has complete frames, it waits only briefly,
// so that they are not delayed.
func (r *reader) receive() (int, error) {
	timeout := time.Duration(r.stream.silence.Load())
	if r.complete > 0 {
		timeout = r.pacer.length
	}
	n, err := r.socket.receive(timeout)
	timedOut := errors.Is(err, os.ErrDeadlineExceeded)
	switch {
	case n > 0 || timedOut && r.complete > 0:
		return n, nil
	case timedOut:
		return 0, fmt.Errorf("%w for %s", ErrSilent, timeout)
	}
	return 0, err
}

// fill moves all that was received into blocks, and hands over those that get full.
func (r *reader) fill() error {
	for {
		data := r.block.data
		n, readErr := r.conn.Read(data[len(data):cap(data)])
		r.block.data = data[:len(data)+n]
		more, next, err := r.frames(r.block.data[r.complete:])
		if err != nil {
			return err
		}
		r.complete, r.next = r.complete+more, next
		if r.complete+max(r.next, headerBytes) > cap(data) {
			if err := r.deliver(); err != nil {
				return err
			}
		}
		if errors.Is(readErr, errNothingUnread) {
			return nil
		}
		if readErr != nil {
			return readErr
		}
	}
}

// deliver hands over the block's complete frames, and goes on in a block that starts
// with the rest and has room for the next frame.
func (r *reader) deliver() error {
	b := r.block
	rest := b.data[r.complete:]
	if r.walsender.started {
		if ready, err := r.awaitRanges(); !ready {
			b.data, r.complete = append(b.data[:0], rest...), 0
			return err
		}
	}
	b.data, b.Backlog = b.data[:r.complete], r.backlog
	r.stream.blocks <- b // never waits: each block takes at least its share of the queue
	if limit := r.stream.maxValueBytes; limit > 0 && r.next > max(limit, blockBytes) {
		var err error
		r.block, err = r.takeOversized(bytes.Clone(rest))
		return err
	}
	following, err := r.stream.acquire(r.next)
	if err != nil {
		return err
	}
	// Only this goroutine writes to blocks, so rest is intact even if b is back.
	following.data = append(following.data, rest...)
	r.block, r.complete = following, 0
	return nil
}

// awaitRanges keeps the walsender's messages behind the ranges. Until it has any it does not wait,
// since the ranges need its keepalives; those must then be dropped.
func (r *reader) awaitRanges() (over bool, err error) {
	select {
	case <-r.stream.live:
		return true, nil
	default:
		if !r.walsender.sending && r.next <= blockBytes {
			return false, nil
		}
	}
	r.stream.skipped.Store(math.MaxUint64) // it sends nothing from before its start
	select {
	case <-r.stream.live:
		return true, nil
	case <-r.stream.ctx.Done():
		return false, r.stream.ctx.Err()
	}
}

// acquire returns an empty block with room for size bytes, once the queue has that room.
func (s *Stream) acquire(size int) (*Block, error) {
	size = max(size, blockBytes)
	if err := s.queued.Acquire(s.ctx, int64(min(size, queueBytes))); err != nil {
		return nil, err
	}
	if size == blockBytes && len(s.spare) > 0 {
		b := <-s.spare
		b.data = b.data[:0]
		return b, nil
	}
	return &Block{data: make([]byte, 0, size)}, nil
}

// Release gives a block's memory back.
func (s *Stream) Release(b *Block) {
	size := cap(b.data)
	if size == blockBytes {
		s.spare <- b
	}
	s.queued.Release(int64(min(size, queueBytes)))
}

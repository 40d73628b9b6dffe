package backfill

import (
	"context"
	"time"

	"golang.org/x/time/rate"

	"pgcdc/decode"
	"pgcdc/internal/source/postgres"
	"pgcdc/record"
)

// A chunk is bounded in memory and in the time for which its transaction is open.
const (
	chunkBytes       = 5 << 20
	sharedChunkBytes = 512 << 10
	chunkTime        = 500 * time.Millisecond
	firstChunkRows   = 64
)

// chunk is rows read in one transaction.
type chunk struct {
	memory record.Batch
	rows   []record.Row
	// extras has, for each row, the text of a column that follows the target's.
	extras [][]byte
	// overflowed says that the query had more rows than fit.
	overflowed     bool
	size, capacity int
	// published, if set, is closed once the changes that its job had observed by the
	// turn of that number are committed. The loop sets both when it gives the chunk back.
	published <-chan struct{}
	turn      int
	// free is where it goes once its rows have been published.
	free chan<- *chunk
}

func (ch *chunk) release() { ch.free <- ch }

func (ch *chunk) reset(target *decode.Target) {
	target.Prepare(&ch.memory)
	ch.rows, ch.extras, ch.overflowed, ch.size = ch.rows[:0], ch.extras[:0], false, 0
}

// add takes a row of the target's columns, which one other may follow.
func (ch *chunk) add(target *decode.Target, values [][]byte) error {
	width := len(target.Columns())
	row, err := target.Row(&ch.memory, values[:width])
	// Each row becomes a change, which outweighs a narrow one.
	ch.rows, ch.size = append(ch.rows, row), ch.size+(&record.Change{After: row}).Footprint()
	if len(values) > width {
		ch.extras = append(ch.extras, ch.memory.Keep(values[width]))
	}
	return err
}

func (ch *chunk) full() bool { return ch.size >= ch.capacity }

// chunker reads chunks, and learns how many rows make one. Two are in use at a
// time: one being read, and one waiting for its watermark.
type chunker struct {
	source *source
	free   chan *chunk
	limit  int
}

func newChunker(s *source) *chunker {
	c := &chunker{source: s, free: make(chan *chunk, 2), limit: firstChunkRows}
	for range cap(c.free) {
		c.free <- &chunk{free: c.free}
	}
	return c
}

// next waits for a free chunk and for the rate limit.
func (c *chunker) next(ctx context.Context) (*chunk, error) {
	if limiter := c.source.limiter; limiter.Limit() != rate.Inf {
		c.limit = min(c.limit, limiter.Burst())
		if err := limiter.WaitN(ctx, c.limit); err != nil {
			return nil, err
		}
	}
	ch, err := receive(ctx, c.free)
	if err != nil {
		return nil, err
	}
	ch.capacity = chunkBytes
	if c.source.sharing.Load() {
		// A far server costs each chunk several round trips, and delays the stream's rows in any case.
		const near = 4 * time.Millisecond
		ch.capacity = min(sharedChunkBytes*max(int(c.source.opening/near), 1), chunkBytes)
	}
	return ch, nil
}

// fill runs a query, and keeps as many of its rows as fit.
func (c *chunker) fill(ctx context.Context, v view, q *postgres.Query, ch *chunk) error {
	return c.measure(ch, func(add postgres.Each) error {
		return q.Each(ctx, v, func(values [][]byte) (bool, error) {
			if ch.full() {
				ch.overflowed = true
				return false, nil
			}
			_, err := add(values)
			return true, err
		})
	})
}

// measure empties a chunk, has read fill it, and learns from that how many rows make one.
func (c *chunker) measure(ch *chunk, read func(add postgres.Each) error) error {
	target, start := c.source.Mapping.Target, time.Now()
	ch.reset(target)
	err := read(func(values [][]byte) (bool, error) {
		err := ch.add(target, values)
		return !ch.full(), err
	})
	if len(ch.rows) > 0 {
		// Growth is gradual, since rows past the bound are read and thrown away.
		fill := max(float64(ch.size)/(0.8*float64(ch.capacity)), float64(time.Since(start))/float64(chunkTime))
		if shortAndQuick := fill < 1 && len(ch.rows) < c.limit; !shortAndQuick {
			c.limit = max(min(int(float64(len(ch.rows))/fill), 4*c.limit), 1)
		}
	}
	return err
}

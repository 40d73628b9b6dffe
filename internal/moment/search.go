package moment

import (
	"context"
	"errors"
	"time"

	"pgcdc/emit/avro"
	"pgcdc/emit/kafka"
	"pgcdc/internal/topics"
	"pgcdc/record"
)

// Partition is a stretch of one partition of a table's topic.
type Partition struct {
	Kafka   *kafka.Client
	Decoder *topics.Decoder
	Topic   string
	Index   int
	Span    kafka.Span
}

// Search returns the offset from which a committed reader gets exactly the
// records whose commit LSN is at or after lsn. It is the span's end at most.
func (p Partition) Search(ctx context.Context, lsn record.LSN) (int64, error) {
	b, err := p.search(ctx, byLSN(lsn))
	return b.offset, err
}

// sighting is what a search keeps of a record.
type sighting struct {
	offset int64
	lsn    record.LSN
	// committed is zero for a tombstone, which does not say.
	committed, published time.Time
}

// side is where a record stands from the point that is sought.
type side int

const (
	unknown side = iota
	before
	after
)

func byLSN(lsn record.LSN) func(*sighting) side {
	return func(s *sighting) side {
		if s.lsn < lsn {
			return before
		}
		return after
	}
}

// boundary is the last record before a point, or nil, and the offset that follows it.
type boundary struct {
	last   *sighting
	offset int64
}

// shortStretch is read through, since each probe would fetch the same batch again.
const shortStretch = 512

// search halves the span. Most offsets may hold no record, being aborted,
// compacted away or markers, so a probe takes the first record that follows it.
func (p Partition) search(ctx context.Context, judge func(*sighting) side) (boundary, error) {
	b := boundary{offset: p.Span.First}
	for end := p.Span.End; b.offset < end; {
		from, short := b.offset+(end-b.offset)/2, end-b.offset <= shortStretch
		if short {
			from = b.offset
		}
		err := p.read(ctx, from, end, func(s *sighting) (more bool) {
			verdict := judge(s)
			if verdict == before {
				b = boundary{s, s.offset + 1}
			}
			return verdict == unknown || verdict == before && short
		})
		if err != nil || short {
			return b, err
		}
		if b.offset <= from {
			end = from
		}
	}
	return b, nil
}

var errEnough = errors.New("no more records are wanted")

// read passes over the records of other producers.
func (p Partition) read(ctx context.Context, from, to int64, each func(*sighting) (more bool)) error {
	err := p.Kafka.Read(ctx, p.Topic, p.Index, from, to, func(r kafka.Record) error {
		m, err := p.Decoder.Decode(r)
		switch {
		case errors.Is(err, avro.ErrForeign) || err == nil && m.Position.Commit == 0:
			return nil
		case err != nil:
			return err
		}
		s := &sighting{offset: r.Offset, lsn: m.Position.Commit, published: r.Time}
		if !m.Tombstone {
			s.committed = time.UnixMicro(m.CommitTime)
		}
		if !each(s) {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

package moment

import (
	"context"
	"time"

	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/record"
)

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
		err := p.sight(ctx, from, end, func(s *sighting) (more bool) {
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

// sight passes over records that have no position.
func (p Partition) sight(ctx context.Context, from, to int64, each func(*sighting) (more bool)) error {
	return p.Read(ctx, from, to, func(r kafka.Record, m emit.Message) (bool, error) {
		s := &sighting{offset: r.Offset, lsn: m.Position.Commit, published: r.Time}
		if !m.Tombstone {
			s.committed = time.UnixMicro(m.CommitTime)
		}
		return s.lsn == 0 || each(s), nil
	})
}

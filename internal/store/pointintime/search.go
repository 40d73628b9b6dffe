package pointintime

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

// recordInfo is what a search keeps of a record.
type recordInfo struct {
	offset int64
	lsn    record.LSN
	// committed is zero for a tombstone, and for a message outside a transaction.
	committed, published time.Time
}

// side is where a record stands from the point that is sought.
type side int

const (
	unknown side = iota
	before
	after
)

func byLSN(lsn record.LSN) func(*recordInfo) side {
	return func(s *recordInfo) side {
		if s.lsn < lsn {
			return before
		}
		return after
	}
}

// searchResult is the last record before a point, or nil, and the offset that follows it.
type searchResult struct {
	last   *recordInfo
	offset int64
}

// scanBelow is the number of offsets at or below which a search reads them all, since
// each further probe would fetch the same batch again.
const scanBelow = 512

// search is a binary search of the span. Most offsets may hold no record, being aborted,
// compacted away or markers, so a probe takes the first record that follows it.
func (p Partition) search(ctx context.Context, sideOf func(*recordInfo) side) (searchResult, error) {
	b := searchResult{offset: p.Span.First}
	for end := p.Span.End; b.offset < end; {
		from, short := b.offset+(end-b.offset)/2, end-b.offset <= scanBelow
		if short {
			from = b.offset
		}
		err := p.scan(ctx, from, end, func(s *recordInfo) (more bool) {
			verdict := sideOf(s)
			if verdict == before {
				b = searchResult{s, s.offset + 1}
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

// scan calls each for the records between two offsets, except those that have no position.
func (p Partition) scan(ctx context.Context, from, to int64, each func(*recordInfo) (more bool)) error {
	return p.Read(ctx, from, to, func(r kafka.Record, m emit.Message) (bool, error) {
		s := &recordInfo{offset: r.Offset, lsn: m.Position.Commit, published: r.Time}
		if !m.Tombstone && m.CommitTime != 0 {
			s.committed = time.UnixMicro(m.CommitTime)
		}
		return s.lsn == 0 || each(s), nil
	})
}

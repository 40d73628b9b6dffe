package pointintime

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"pgcdc/record"
)

// Boundary divides every partition of a pipeline at an LSN.
type Boundary struct {
	// Committed is the latest commit time that is known before the LSN.
	Committed time.Time

	lsn        record.LSN
	history    *History
	partitions map[string][]*partitionBoundary
	// since is a time before which no record from the LSN on was published.
	since time.Time
}

// Boundary finds an LSN in every partition. The records before it were committed earlier.
func (h *History) Boundary(ctx context.Context, lsn record.LSN) (*Boundary, error) {
	partitions, err := h.searchAll(ctx, func(*topic) func(*recordInfo) side { return byLSN(lsn) })
	if err != nil {
		return nil, err
	}
	b := &Boundary{lsn: lsn, history: h, partitions: map[string][]*partitionBoundary{}}
	for _, p := range partitions {
		b.partitions[p.Topic] = append(b.partitions[p.Topic], p)
		if p.last != nil {
			b.Committed = latest(b.Committed, p.last.committed)
		}
		if p.next != nil && p.next.lsn == lsn {
			b.since = latest(b.since, p.next.committed)
		}
	}
	for _, t := range h.topics {
		for _, v := range t.versions {
			if v.Position.Commit < lsn {
				b.Committed = latest(b.Committed, v.Time)
			}
		}
	}
	for _, mark := range h.state.Window {
		if mark.LSN <= lsn {
			b.since = latest(b.since, mark.Time)
		}
	}
	b.since = latest(b.since, b.Committed)
	if h.state.Checkpoint.Next.Commit <= lsn {
		b.since = h.opened
	}
	return b, nil
}

// partitionBoundary is a point in one partition, and the records on either side of it, if any.
type partitionBoundary struct {
	topic *topic
	Partition
	searchResult
	next *recordInfo
}

func (h *History) searchAll(ctx context.Context, sideOf func(*topic) func(*recordInfo) side) (partitions []*partitionBoundary, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(searchers)
	for _, t := range h.topics {
		for _, p := range t.partitions {
			b := &partitionBoundary{topic: t, Partition: p}
			partitions = append(partitions, b)
			group.Go(func() error { return b.find(ctx, sideOf(t)) })
		}
	}
	return partitions, group.Wait()
}

func (b *partitionBoundary) find(ctx context.Context, sideOf func(*recordInfo) side) (err error) {
	if b.searchResult, err = b.search(ctx, sideOf); err != nil {
		return err
	}
	return b.scan(ctx, b.offset, b.Span.End, func(s *recordInfo) bool {
		// The tombstone of the last delete is still before the point.
		if b.last == nil || s.lsn > b.last.lsn {
			b.next = s
		}
		return b.next == nil
	})
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Offsets has, for each partition of a topic, the first offset after the boundary.
func (b *Boundary) Offsets(topic string) (offsets []int64) {
	for _, p := range b.partitions[topic] {
		offsets = append(offsets, p.offset)
	}
	return offsets
}

package moment

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"pgcdc/record"
)

// Cut is an LSN's place in every partition of a pipeline.
type Cut struct {
	// Committed is the latest commit time that is known before the LSN.
	Committed time.Time

	lsn     record.LSN
	history *History
	cuts    map[string][]*cut
	// since is a time before which no record from the LSN on was published.
	since time.Time
}

// Cut places an LSN: before it are the records that were committed earlier.
func (h *History) Cut(ctx context.Context, lsn record.LSN) (*Cut, error) {
	cuts, err := h.cut(ctx, func(*topic) func(*sighting) side { return byLSN(lsn) })
	if err != nil {
		return nil, err
	}
	c := &Cut{lsn: lsn, history: h, cuts: map[string][]*cut{}}
	for _, one := range cuts {
		c.cuts[one.Topic] = append(c.cuts[one.Topic], one)
		if one.last != nil {
			c.Committed = latest(c.Committed, one.last.committed)
		}
		if one.next != nil && one.next.lsn == lsn {
			c.since = latest(c.since, one.next.committed)
		}
	}
	for _, t := range h.topics {
		for _, v := range t.versions {
			if v.Position.Commit < lsn {
				c.Committed = latest(c.Committed, v.Time)
			}
		}
	}
	for _, mark := range h.state.Window {
		if mark.LSN <= lsn {
			c.since = latest(c.since, mark.Time)
		}
	}
	if c.since = latest(c.since, c.Committed); h.state.Checkpoint.Next.Commit <= lsn {
		c.since = h.opened
	}
	return c, nil
}

// cut is a point in one partition, and the records on either side of it, if any.
type cut struct {
	topic *topic
	Partition
	boundary
	next *sighting
}

func (h *History) cut(ctx context.Context, judge func(*topic) func(*sighting) side) (cuts []*cut, err error) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(searchers)
	for _, t := range h.topics {
		for _, p := range t.partitions {
			c := &cut{topic: t, Partition: p}
			cuts = append(cuts, c)
			group.Go(func() error { return c.find(ctx, judge(t)) })
		}
	}
	return cuts, group.Wait()
}

func (c *cut) find(ctx context.Context, judge func(*sighting) side) (err error) {
	if c.boundary, err = c.search(ctx, judge); err != nil {
		return err
	}
	return c.sight(ctx, c.offset, c.Span.End, func(s *sighting) bool {
		// The tombstone of the last delete is still before the point.
		if c.last == nil || s.lsn > c.last.lsn {
			c.next = s
		}
		return c.next == nil
	})
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// Offsets has, for each partition of a topic, the first offset after the cut.
func (c *Cut) Offsets(topic string) (offsets []int64) {
	for _, one := range c.cuts[topic] {
		offsets = append(offsets, one.offset)
	}
	return offsets
}

package tail

import (
	"cmp"
	"container/heap"
	"context"
	"strings"

	"pgcdc/record"
)

// merge passes on events in order, until no cursor has one that is due.
func (t *tailer) merge(ctx context.Context, each func(*Event) error) error {
	var q queue
	var due int
	for _, c := range t.cursors {
		if err := t.fill(ctx, c); err != nil {
			return err
		}
		if len(c.events) > 0 {
			q, due = append(q, c), due+c.countDue()
		}
	}
	for heap.Init(&q); due > 0; {
		c := q[0]
		if err := each(c.events[0]); err != nil {
			return err
		}
		due -= c.countDue()
		c.events[0], c.events = nil, c.events[1:]
		if err := t.fill(ctx, c); err != nil {
			return err
		}
		due += c.countDue()
		if len(c.events) > 0 {
			heap.Fix(&q, 0)
		} else {
			heap.Pop(&q)
		}
	}
	return nil
}

// queue is a heap of cursors, by their next event.
type queue []*cursor

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(c any)   { *q = append(*q, c.(*cursor)) }

func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func (q queue) Less(i, j int) bool {
	a, b := q[i].events[0], q[j].events[0]
	if a.Position != b.Position {
		return a.Position.Before(b.Position)
	}
	// The two halves of a key change share a position, and the delete comes first.
	if deletes := a.Op == record.Delete; deletes != (b.Op == record.Delete) {
		return deletes
	}
	return cmp.Or(strings.Compare(q[i].topic, q[j].topic), q[i].number-q[j].number) < 0
}

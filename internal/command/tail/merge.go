package tail

import (
	"cmp"
	"container/heap"
	"context"
	"math"
	"strings"

	"pgcdc/emit"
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
	return cmp.Or(placeOf(a).Compare(placeOf(b)), ranks[a.Op]-ranks[b.Op], strings.Compare(q[i].topic, q[j].topic), q[i].number-q[j].number) < 0
}

// ranks order the events of one position. A message has that of the row after it, and
// the two halves of a key change share theirs.
var ranks = map[record.Op]int{emit.OpBegin: -3, emit.OpMessage: -2, record.Delete: -1}

func placeOf(e *Event) record.Position {
	if e.Op == emit.OpEnd {
		return record.Position{Commit: e.Position.Commit, Ordinal: math.MaxInt64}
	}
	return e.Position
}

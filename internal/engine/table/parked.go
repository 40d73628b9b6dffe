package table

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"

	"pgcdc/catalog"
	"pgcdc/decode"
	"pgcdc/internal/engine/lane"
	"pgcdc/internal/engine/toast"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// turnBytes is about how much of its rows a table publishes in one turn.
const turnBytes = 512 << 10

// boundRelation is a description of a relation whose version has been found.
type boundRelation struct {
	lane.Source
	// binding is nil if its rows are passed over.
	binding *decode.Binding
}

// Direct binds a relation in the decoder, and reports true, if its rows need not be parked.
func (t *Table) Direct(source lane.Source, until record.Position) (bool, error) {
	r := t.bound(source)
	if r == nil || !t.lane.Idle() || t.isOutbox() {
		return false, nil
	}
	var target *decode.Target
	if r.binding != nil {
		target = t.active.mapping.Target
	}
	t.direct = append(t.direct, source.OID)
	return true, t.env.Decoder.Bind(source.OID, target, until)
}

// Park adds a row to the table's lane, unless an earlier session has published it.
func (t *Table) Park(row lane.Row) {
	if !row.Position.Before(t.resume) {
		t.divert()
		t.lane.Park(row)
	}
}

// do adds a task to the table's lane, unless an earlier session has done it.
func (t *Table) do(at record.Origin, task func() error) {
	if !at.Position.Before(t.resume) {
		t.divert()
		t.lane.Do(at, task)
	}
}

// divert keeps the decoder from taking the table's next rows past its lane.
func (t *Table) divert() {
	for _, oid := range t.direct {
		t.env.Decoder.UnbindRelation(oid)
	}
	t.direct = t.direct[:0]
}

// unbind makes the next row of each of the table's relations look for its version again.
func (t *Table) unbind() {
	t.divert()
	clear(t.relations)
}

func (t *Table) bound(source lane.Source) *boundRelation {
	if r := t.relations[source.OID]; r != nil && r.Source == source {
		return r
	}
	return nil
}

// takeParked deals with the rows that come first in the lane.
func (t *Table) takeParked() error {
	window, err := t.lane.Rows()
	if err != nil {
		return err
	}
	if first := window.First(); t.bound(first.Source) == nil {
		return t.bind(first.Source, first.Origin)
	}
	if t.isOutbox() {
		return t.takeEvents()
	}
	next, err := t.publishTurn(nil)
	if err != nil || next != needsLookup {
		return err
	}
	var unread error
	lookup, err := t.active.filler.LookUp(func(yield func(toast.Waiting) bool) { unread = t.decodeAhead(yield) })
	if err != nil {
		return err
	}
	defer lookup.Close()
	for next = moreRows; unread == nil && next == moreRows; {
		if at, _ := t.lane.Current(); !lookup.Covers(at.Position) {
			break
		}
		if next, err = t.publishTurn(lookup); err != nil {
			return err
		}
	}
	return unread
}

// bind finds the version of a relation's rows from a position on. If they do not fit the latest, it makes one.
func (t *Table) bind(source lane.Source, at record.Origin) (err error) {
	r := &boundRelation{Source: source}
	err = t.fit(source, at)
	if problem, ok := errors.AsType[catalog.Problem](err); ok && t.isOutbox() {
		return Halt{fault.Permanent(fmt.Errorf("the event of %s at %s cannot be published: %s", t.Name(), at.Position, problem.Cause), problem.Fix+"; nothing is lost meanwhile")}
	} else if ok {
		slog.Warn("rows are being passed over, and the table will be copied again", "table", t.Name(), "position", at.Position, "reason", problem.Cause)
		t.doubt(problem.Cause)
		if source.Leaf && t.policy.Settings.Withholds() {
			t.stored.AddFormerLeaf(source.OID)
			t.markChanged()
		}
		t.relations[source.OID] = r
		return nil
	}
	if err != nil {
		return err
	}
	if source.Leaf && !t.stored.Leaves[source.OID].Contain(at.Position.Commit) {
		t.attachStreamed(source.OID, at.Position.Commit)
	}
	t.noteLayout(source.Relation)
	t.active.filler.DropCached() // a relation is described anew after a rewrite
	r.binding, err = decode.NewBinding(source.Relation, t.active.mapping.Target)
	t.relations[source.OID] = r
	return err
}

// turnEnd is why a turn has ended.
type turnEnd uint8

const (
	// windowDone says that what comes next is of another window, or has no binding.
	windowDone turnEnd = iota
	moreRows
	needsLookup
)

// publishTurn waits for the table's turn, and publishes the first rows that can be made complete.
func (t *Table) publishTurn(lookup *toast.Lookup) (end turnEnd, err error) {
	if err := t.lane.Turn(); err != nil {
		return end, err
	}
	window, err := t.lane.Rows()
	if err != nil {
		return end, err
	}
	if t.passedOver(window) {
		return windowDone, nil
	}
	batch := t.active.mapping.Target.Prepare(&t.env.parked)
	defer t.env.releaseParked()
	var outcomes []toast.Outcome
	var refused error
	size := 0
	for row := range window.All() {
		r := t.bound(row.Source)
		if r == nil || r.binding == nil {
			break
		}
		if size >= turnBytes {
			end = moreRows
			break
		}
		c, err := r.binding.Change(batch, row.Origin, row.Message)
		if err != nil {
			return end, fault.Permanent(err, "")
		}
		outcome := t.active.filler.Fill(&c, lookup)
		if outcome == toast.NeedsLookup {
			end = needsLookup
			break
		}
		if refused = t.omitDropped(&c, r.binding.Dropped()); refused != nil {
			break
		}
		batch.Changes, outcomes, size = append(batch.Changes, c), append(outcomes, outcome), size+c.Footprint()
	}
	done, err := t.publishStreamed(batch.Changes, outcomes)
	t.lane.Drop(window, done)
	return end, cmp.Or(err, refused)
}

// passedOver drops the first rows of a window, and reports true, if they are not to be published.
func (t *Table) passedOver(window lane.Window) bool {
	count, first := 0, t.bound(window.First().Source)
	if first != nil && first.binding != nil {
		return false
	}
	for row := range window.All() {
		if r := t.bound(row.Source); r == nil || r.binding != nil {
			break
		}
		count++
	}
	t.lane.Drop(window, count)
	return true
}

// decodeAhead yields the rows of the lane's window as [toast.Ahead] has them.
func (t *Table) decodeAhead(yield func(toast.Waiting) bool) error {
	window, err := t.lane.Rows()
	if err != nil {
		return err
	}
	defer t.env.releaseParked()
	open := cmp.Or(window.Next.XID, t.env.Writer.Point().OpenXID)
	for row := range window.All() {
		if t.held != nil && window.Next.XID == 0 {
			open = row.XID // more of it may be waiting to be told its table
		}
		r := t.bound(row.Source)
		if r == nil || r.binding == nil {
			open = row.XID
			break
		}
		c, err := r.binding.Change(t.active.mapping.Target.Prepare(&t.env.parked), row.Origin, row.Message)
		if err != nil {
			return fault.Permanent(err, "")
		}
		yield(toast.Waiting{Change: c, Relation: row.Relation, Leaf: row.Leaf})
	}
	yield(toast.Waiting{Change: record.Change{Origin: record.Origin{XID: open}}})
	return nil
}

// releaseParked keeps a huge row from pinning the memory that it was decoded in.
func (e *environment) releaseParked() { e.parked.Trim(4 * turnBytes) }

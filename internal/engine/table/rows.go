package table

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"pgcdc/emit"
	"pgcdc/internal/engine/toast"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// maxWaitingBytes is how much of one table's changes may wait before they go out as they are.
const maxWaitingBytes = 16 << 20

// waitingRows are a table's decoded changes that have not been published.
type waitingRows struct {
	changes []record.Change
	// borrowed says that they are still in the decoder's memory. Most never leave it.
	borrowed bool
	// bytes is the size of the changes that have been copied out of it.
	bytes int
	// retryAt is when their large values are next looked for.
	retryAt time.Time
}

func (w *waitingRows) add(changes []record.Change) {
	if len(w.changes) == 0 {
		w.changes, w.borrowed, w.bytes = changes, true, 0
		return
	}
	w.own()
	w.appendCopies(changes)
}

// own must be called before the decoder reuses its memory.
func (w *waitingRows) own() {
	if w.borrowed {
		changes := w.changes
		w.changes, w.borrowed = nil, false
		w.appendCopies(changes)
	}
}

func (w *waitingRows) appendCopies(changes []record.Change) {
	for i := range changes {
		w.changes = append(w.changes, changes[i].Clone())
		w.bytes += changes[i].Footprint()
	}
}

// refusedRow is a streamed row that cannot be published. It is still waiting in its
// table, so the checkpoint stays before it, and all that came earlier may be committed.
type refusedRow struct{ error }

func (r refusedRow) Unwrap() error { return r.error }

// Flush publishes the decoder's rows, as far as they are ready, and empties the decoder.
func (s *Set) Flush() error {
	env := s.env
	for _, batch := range env.Decoder.Batches() {
		t := s.byName[batch.Table]
		t.waiting.add(batch.Changes)
		env.undrained[t] = true
	}
	var refused error
	for t := range env.undrained {
		err := t.publishWaiting(t.waiting.bytes > maxWaitingBytes)
		if err != nil && !errors.As(err, new(refusedRow)) {
			return err
		}
		t.waiting.own()
		refused = cmp.Or(refused, err)
	}
	env.Decoder.Reset()
	if refused != nil {
		// Publish up to the row that stops the pipeline, so that it is the next.
		return cmp.Or(env.Writer.CommitNow(), refused)
	}
	return nil
}

// Drained reports whether no table has rows waiting.
func (s *Set) Drained() bool { return len(s.env.undrained) == 0 }

// Lagging lists the tables that have unpublished changes before a position.
func (s *Set) Lagging(before record.Position) (lagging []state.Behind) {
	reached := s.env.Writer.Point().Position
	for _, t := range s.ordered {
		next := t.resume.Max(reached)
		if len(t.waiting.changes) > 0 {
			next = t.waiting.changes[0].Position
		}
		if next.Before(before) {
			lagging = append(lagging, state.Behind{Table: t.Name(), Next: next})
		}
	}
	return lagging
}

// drain publishes all of the table's waiting rows, whether they are ready or not.
func (t *Table) drain() error { return t.publishWaiting(true) }

func (t *Table) publishWaiting(force bool) error {
	if err := t.publishKeyless(force); err != nil || t.backfills.InKeyless() {
		return err
	}
	w := &t.waiting
	progress := toast.Progress{Open: t.env.Writer.Point().OpenXID, Force: force || t.env.Synchronous()}
	for len(w.changes) > 0 {
		start := time.Now()
		if !force && start.Before(w.retryAt) {
			return nil
		}
		ready, missing, err := t.active.filler.Fill(t.env.ctx, w.changes, progress)
		if err != nil {
			return err
		}
		if ready == 0 {
			// A table that cannot be read gets a tenth of the loop's time.
			w.retryAt = time.Now().Add(10 * time.Since(start))
			return nil
		}
		if err := t.publishFirst(ready, missing); err != nil {
			return err
		}
	}
	w.changes, w.borrowed, w.bytes = nil, false, 0
	delete(t.env.undrained, t)
	return nil
}

// publishFirst publishes the first n waiting rows. Those in missing still lack a large
// value, and are queued to be read again.
func (t *Table) publishFirst(n int, missing []record.Row) error {
	w := &t.waiting
	changes, uncertain := t.checkKeys(w.changes[:n])
	var keys []state.Key
	for _, row := range append(missing, uncertain...) {
		keys = append(keys, state.Key{Values: row.Texts(t.active.mapping.Key)})
	}
	t.readAgain(keys)
	t.backfills.Observe(changes)
	err := t.publish(changes)
	if rowErr, ok := errors.AsType[*emit.RowError](err); ok {
		n = slices.IndexFunc(w.changes, func(c record.Change) bool { return c.Position == rowErr.Position })
		err = refusedRow{err}
	}
	w.changes = w.changes[n:]
	if err != nil || len(w.changes) == 0 {
		return err
	}
	return t.env.Writer.MakeRoom()
}

// checkKeys deals with keys that the stream does not vouch for. Under REPLICA IDENTITY
// FULL a key may have been dropped unseen, so changes without one are left out. Or it
// may be deferrable, so that another row holds the key that a change gives up. Such
// keys are returned as uncertain.
func (t *Table) checkKeys(changes []record.Change) (kept []record.Change, uncertain []record.Row) {
	key, shape := t.active.mapping.Key, &t.active.mapping.Version.Shape
	if !shape.FullIdentity || len(shape.Key) == 0 {
		return changes, nil
	}
	lacksKey := func(c record.Change) bool { return c.LacksKey(key) }
	if slices.ContainsFunc(changes, lacksKey) {
		t.Doubt("it had rows without a key")
		changes = slices.DeleteFunc(slices.Clone(changes), lacksKey)
	}
	for i := range changes {
		if c := &changes[i]; shape.DeferrableKey && (c.Op == record.Delete || c.MovesKey(key)) {
			uncertain = append(uncertain, c.Before)
		}
	}
	return changes, uncertain
}

// publish is the one path from rows of the table's target to the open transaction.
func (t *Table) publish(changes []record.Change) error {
	mapped, refused := t.active.mapping.Apply(changes, t.reject)
	t.counts.Changes.Add(int64(len(mapped)))
	t.noteLabels(mapped)
	return cmp.Or(t.env.Writer.Publish(t.active.route, mapped), refused)
}

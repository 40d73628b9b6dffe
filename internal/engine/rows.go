package engine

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

// maxHeldBytes is how much of one table's changes may wait before they go out as they are.
const maxHeldBytes = 16 << 20

// flush publishes the decoder's rows. Those that have to wait are copied out of it.
func (s *session) flush() error {
	for _, batch := range s.decoder.Batches() {
		t := s.tables[batch.Table]
		if s.waiting[t] {
			t.hold(batch.Changes)
		} else {
			t.pending, s.waiting[t] = batch.Changes, true
		}
	}
	var refused error
	for t := range s.waiting {
		borrowed := t.heldBytes == 0
		err := s.drain(t, t.heldBytes > maxHeldBytes)
		if err != nil && !is[*emit.RowError](err) {
			return err
		}
		if rest := t.pending; borrowed {
			t.pending = nil
			t.hold(rest)
		}
		refused = cmp.Or(refused, err)
	}
	s.decoder.Reset()
	if refused != nil {
		// Publish up to the row that stops the pipeline, so that it is the next.
		return cmp.Or(s.commitNow(), refused)
	}
	return refused
}

func (t *table) hold(changes []record.Change) {
	for i := range changes {
		c := &changes[i]
		t.pending = append(t.pending, c.Clone())
		t.heldBytes += c.Footprint()
	}
}

// drain publishes a table's waiting rows, as far as they are ready or, with
// force, all of them.
func (s *session) drain(t *table, force bool) error {
	if err := s.drainLog(t, force); err != nil || t.log != nil {
		return err
	}
	progress := toast.Progress{Force: force || s.synchronous.Load()}
	if s.decoder.InTransaction() {
		progress.Open = s.decoder.Origin().XID
	}
	for len(t.pending) > 0 {
		start := time.Now()
		if !force && start.Before(t.retryFill) {
			return nil
		}
		n, unread, err := t.filler.Fill(s.ctx, t.pending, progress)
		if err != nil {
			return err
		}
		if n == 0 {
			// A table that cannot be read gets a tenth of the loop's time.
			t.retryFill = time.Now().Add(10 * time.Since(start))
			return nil
		}
		if err := s.publishRun(t, n, unread); err != nil {
			return err
		}
	}
	t.pending, t.heldBytes = nil, 0
	delete(s.waiting, t)
	return nil
}

// publishRun publishes the first n waiting rows, which are whole but for unread.
func (s *session) publishRun(t *table, n int, unread []record.Row) error {
	run := t.pending[:n]
	if shape := &t.mapping.Version.Shape; shape.FullIdentity && len(shape.Key) > 0 {
		run, unread = s.checkKeys(t, run, unread)
	}
	var keys []state.Key
	for _, row := range unread {
		keys = append(keys, state.Key{Values: row.Texts(t.mapping.Key)})
	}
	s.queueKeys(t, keys)
	for job := range t.running {
		if !job.Observe(run) {
			s.stopJob(t, job)
		}
	}
	err := s.publish(t, run)
	if rowErr, ok := errors.AsType[*emit.RowError](err); ok {
		n = slices.IndexFunc(t.pending, func(c record.Change) bool { return c.Position == rowErr.Position })
	}
	if t.pending = t.pending[n:]; err != nil || len(t.pending) == 0 {
		return err
	}
	return s.makeRoom()
}

// checkKeys deals with keys that the stream does not vouch for: under REPLICA
// IDENTITY FULL a key may be deferrable, or may have been dropped unseen.
func (s *session) checkKeys(t *table, run []record.Change, unread []record.Row) ([]record.Change, []record.Row) {
	key := t.mapping.Key
	keyless := func(c record.Change) bool { return c.LacksKey(key) }
	if slices.ContainsFunc(run, keyless) {
		s.recheck(t, "it had rows without a key")
		run = slices.DeleteFunc(slices.Clone(run), keyless)
	}
	for i := range run {
		// Another row may hold the key that this one gives up.
		if c := &run[i]; t.mapping.Version.Shape.DeferrableKey && (c.Op == record.Delete || c.MovesKey(key)) {
			unread = append(unread, c.Before)
		}
	}
	return run, unread
}

// publish is the one path from rows of a table's target to the open transaction.
func (s *session) publish(t *table, changes []record.Change) error {
	mapped, refused := t.mapping.Apply(changes, func(c *record.Change, reasons []string) (bool, error) {
		return s.reject(t, c, reasons)
	})
	t.counts.changes.Add(int64(len(mapped)))
	return cmp.Or(s.emitter.Publish(t.route, mapped), refused)
}

package commit

import (
	"time"

	"pgcdc/internal/store/state"
)

const (
	// maxLinger is how long a transaction stays open while more keeps coming.
	maxLinger = 100 * time.Millisecond
	// idleCheckpoint is how often a position with no records is committed, which
	// lets Postgres drop the WAL of other tables and databases.
	idleCheckpoint = 10 * time.Second
)

// transaction is open, then sending, and then done.
type transaction struct {
	// requested asks for the commit although there may be nothing to write.
	requested bool
	// dueAt is when it ends at the latest. It is zero until there is a reason to commit.
	dueAt time.Time
	// checkpoint is set when it starts sending.
	checkpoint state.Checkpoint
	done       chan struct{}
}

func newTransaction() transaction { return transaction{done: make(chan struct{})} }

// RequestCommit makes the open transaction due even if it is empty. The channel is
// closed once all that has been added so far is committed.
func (w *Writer) RequestCommit() <-chan struct{} {
	w.open.requested = true
	return w.open.done
}

// Hurry is [Writer.RequestCommit] for a caller that is waiting, so that the transaction does not linger.
func (w *Writer) Hurry() <-chan struct{} {
	w.open.dueAt = time.Now()
	return w.RequestCommit()
}

// CommitIfDue begins a commit if there is anything to save and none is in flight.
// While more is coming it lingers, since large transactions are cheaper. It never waits.
func (w *Writer) CommitIfDue(now time.Time, moreComing bool) error {
	idle := now.Sub(w.lastBegan) >= idleCheckpoint && w.state.Checkpoint.Resume().Before(w.point.Position)
	if w.open.dueAt.IsZero() && (w.open.requested || idle || w.OwesEnds() || !w.emitter.Empty() || w.state.Changed()) {
		w.open.dueAt = now.Add(maxLinger)
	}
	if w.open.dueAt.IsZero() || w.sending != nil || moreComing && now.Before(w.open.dueAt) {
		return nil
	}
	return w.begin()
}

// MakeRoom begins a commit if the open transaction is full. Waiting for the one
// before it is what holds the source back when Kafka is slow.
func (w *Writer) MakeRoom() error {
	if !w.emitter.Full() {
		return nil
	}
	return w.beginNext()
}

// CommitEvery is MakeRoom for a caller that does not watch [Writer.Outcome]. It also
// begins a commit once a period has passed since the last.
func (w *Writer) CommitEvery(period time.Duration) error {
	if time.Since(w.lastBegan) < period {
		return w.MakeRoom()
	}
	return w.beginNext()
}

// CommitNow returns once all that was added has been committed.
func (w *Writer) CommitNow() error {
	if err := w.beginNext(); err != nil {
		return err
	}
	return w.await()
}

// Outcome delivers the result of the commit in flight. Pass it to [Writer.Finish].
func (w *Writer) Outcome() <-chan error { return w.emitter.Outcome() }

// Finish ends the commit in flight, and returns its outcome.
func (w *Writer) Finish(outcome error) error {
	sent := w.sending
	w.sending = nil
	if err := w.emitter.Settle(outcome); err != nil {
		return err
	}
	// Only after the commit: once this is acknowledged, Postgres may discard the WAL.
	if !w.Proving() {
		w.committed.Store(uint64(sent.checkpoint.Resume().Commit))
	}
	close(sent.done)
	if w.hooks.Committed != nil {
		w.hooks.Committed(sent.checkpoint, time.Since(w.lastBegan))
	}
	return nil
}

// SendingSince is when the commit in flight began, if there is one.
func (w *Writer) SendingSince() (began time.Time, sending bool) { return w.lastBegan, w.sending != nil }

// Empty reports whether the open transaction has no record.
func (w *Writer) Empty() bool { return w.emitter.Empty() }

// Full reports whether it should be committed before more is added.
func (w *Writer) Full() bool { return w.emitter.Full() }

// Size is that of its records.
func (w *Writer) Size() int { return w.emitter.Size() }

func (w *Writer) await() error {
	if w.sending == nil {
		return nil
	}
	return w.Finish(<-w.Outcome())
}

func (w *Writer) beginNext() error {
	if err := w.await(); err != nil {
		return err
	}
	return w.begin()
}

func (w *Writer) begin() error {
	w.updateCheckpoint()
	w.endTransactions()
	if err := w.state.Save(func(key, value []byte) { w.Put(w.stateTopic, key, value) }); err != nil {
		return err
	}
	w.open.checkpoint = w.state.Checkpoint
	w.sending, w.open, w.lastBegan = new(w.open), newTransaction(), time.Now()
	w.emitter.Begin(w.ctx)
	return nil
}

func (w *Writer) updateCheckpoint() {
	c := &w.state.Checkpoint
	c.Next, c.Behind, c.Transaction = w.Next(), nil, w.emitter.Stamp()
	// Until the point has reached Next, there may be later transactions before that.
	if w.last != (state.Commit{}) && !w.Proving() && w.point.Position == c.Next {
		c.Last = w.last
	}
	if !w.sourceTime.IsZero() {
		c.Time = w.sourceTime.UTC()
	}
	if w.hooks.Lagging != nil {
		c.Behind = w.hooks.Lagging(c.Next)
	}
	for _, b := range c.Behind {
		if before := b.Time.Add(-time.Microsecond); !b.Time.IsZero() && before.Before(c.Time) {
			c.Time = before
		}
	}
}

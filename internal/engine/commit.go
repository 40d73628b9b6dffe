package engine

import (
	"time"

	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

const (
	// maxLinger is how long a transaction stays open while more keeps coming.
	maxLinger = 100 * time.Millisecond
	// idleCheckpoint is how often a position with no records is committed, which
	// lets Postgres drop the WAL of other tables and databases.
	idleCheckpoint = 10 * time.Second
)

// commits tracks the open Kafka transaction and the one in flight.
type commits struct {
	began time.Time // the last one
	// due is when the open one ends at the latest, and zero while it has no work.
	due time.Time
	// wanted asks for a commit although there may be nothing to write.
	wanted bool
	// sourceTime is the time that the stream has reached, in microseconds.
	sourceTime int64
	// openDone and sendingDone are closed when their transaction has committed.
	openDone, sendingDone chan struct{}
	sending               state.Checkpoint
}

func newCommits() commits { return commits{wanted: true, openDone: make(chan struct{})} }

func (s *session) commitIfDue() error {
	c, now := &s.commits, time.Now()
	idle := now.Sub(c.began) >= idleCheckpoint && s.state.Checkpoint.Resume().Before(s.position)
	if c.due.IsZero() && (c.wanted || idle || !s.emitter.Empty() || s.state.Changed()) {
		c.due = now.Add(maxLinger)
	}
	moreComing := s.backlog || s.decoder.InTransaction() || len(s.stream.Blocks()) > 0
	if c.due.IsZero() || s.emitter.Busy() || moreComing && now.Before(c.due) {
		return nil
	}
	return s.beginCommit()
}

// makeRoom commits a full transaction. Waiting for the one before it is what
// holds the stream back when Kafka is slow.
func (s *session) makeRoom() error {
	if !s.emitter.Full() {
		return nil
	}
	if err := s.awaitCommit(); err != nil {
		return err
	}
	return s.beginCommit()
}

// commitNow returns once all that was added has been committed.
func (s *session) commitNow() error {
	if err := s.awaitCommit(); err != nil {
		return err
	}
	if err := s.beginCommit(); err != nil {
		return err
	}
	return s.awaitCommit()
}

func (s *session) beginCommit() error {
	s.checkpoint()
	if err := s.saveState(); err != nil {
		return err
	}
	c := &s.commits
	c.began, c.due, c.wanted, c.sending = time.Now(), time.Time{}, false, s.state.Checkpoint
	c.openDone, c.sendingDone = make(chan struct{}), c.openDone
	s.emitter.Begin(s.ctx)
	return nil
}

func (s *session) saveState() error {
	topic := s.topics[topics.State(s.cfg.Name)]
	s.state.Checkpoint.Transaction = s.emitter.Stamp()
	return s.state.Save(func(key, value []byte) { s.emitter.Put(topic, key, value) })
}

// checkpoint never moves back, although the stream starts where the table that
// was furthest behind resumes.
func (s *session) checkpoint() {
	c := &s.state.Checkpoint
	c.Next, c.Behind = later(s.resumed, s.position), nil
	if s.commits.sourceTime != 0 {
		c.Time = time.UnixMicro(s.commits.sourceTime).UTC()
	}
	for _, t := range s.ordered {
		next := later(t.resume, s.position)
		if len(t.pending) > 0 {
			next = t.pending[0].Position
		}
		if next.Before(c.Next) {
			c.Behind = append(c.Behind, state.Behind{Table: t.Name, Next: next})
		}
	}
}

func later(a, b record.Position) record.Position {
	if a.Before(b) {
		return b
	}
	return a
}

func (s *session) awaitCommit() error {
	if !s.emitter.Busy() {
		return nil
	}
	return s.committed(<-s.emitter.Outcome())
}

func (s *session) committed(outcome error) error {
	if err := s.emitter.Settle(outcome); err != nil {
		return err
	}
	// Only after the commit: once this is acknowledged, Postgres may discard the WAL.
	s.published.Store(uint64(s.commits.sending.Resume().Commit))
	close(s.commits.sendingDone)
	s.report.commits.Add(1)
	s.report.commitNanos.Add(int64(time.Since(s.commits.began)))
	s.report.sourceTime.Store(s.commits.sending.Time.UnixMicro())
	s.noteProgress()
	return nil
}

func (s *session) noteProgress() {
	switch {
	case !s.watched.Load():
	case s.emitter.Busy():
		s.progressed.Store(s.commits.began.UnixNano())
	default:
		s.progressed.Store(time.Now().UnixNano())
		if s.emitter.Empty() && len(s.waiting) == 0 && s.commits.sourceTime != 0 {
			s.report.sourceTime.Store(s.commits.sourceTime)
		}
	}
}

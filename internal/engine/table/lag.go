package table

import (
	"time"

	"pgcdc/internal/engine/lane"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// brief is the longest wait that is not worth a word.
const brief = 500 * time.Millisecond

// Hold notes that from a place on, some of the table's changes may be waiting in another
// lane, which is finding out whose they are. None may overtake those until [Set.Release].
func (t *Table) Hold(at record.Origin, in *lane.Lane) {
	if t.held == nil {
		t.held = &hold{at, in}
		t.divert()
	}
}

type hold struct {
	from record.Origin
	lane *lane.Lane
}

// Held reports whether the table has a hold.
func (t *Table) Held() bool { return t.held != nil }

// HoldPartitioned holds every table that a relation may turn out to be a partition of.
func (s *Set) HoldPartitioned(at record.Origin, in *lane.Lane) {
	for _, t := range s.ordered {
		if t.partitioned || t.stored.Partitioned() {
			t.Hold(at, in)
		}
	}
}

// NotePartitioned says that the table has partitions, which its state may not show yet.
func (t *Table) NotePartitioned() { t.partitioned = true }

// Release ends every hold.
func (s *Set) Release() {
	for _, t := range s.ordered {
		t.held = nil
	}
}

// Follow has the table wait, at a place, until another has got there. It takes over one of that
// table's relations, whose secrets it has to know.
func (t *Table) Follow(other *Table, at record.Origin) {
	if other == t || other.lane.Idle() || at.Position.Before(other.resume) {
		return
	}
	reached := make(chan struct{})
	other.do(at, func() error {
		close(reached)
		return nil
	})
	t.do(at, func() error { return lane.Receive(t.lane, "the table that had its rows before", reached) })
}

// waiting returns the table's first unpublished change, and what that waits for, if it has one.
func (t *Table) waiting() (at record.Origin, wait lane.Wait, waits bool) {
	if t.refused != nil {
		return *t.refused, wait, true
	}
	if at, waits = t.lane.Resume(); waits || t.held == nil {
		return at, t.lane.Waiting(), waits
	}
	if at, waits = t.held.lane.Resume(); at.Position.Before(t.held.from.Position) {
		at = t.held.from
	}
	return at, t.held.lane.Waiting(), waits
}

// Lagging lists the tables that have unpublished changes before a position. Rows whose table
// is not known yet may be those of one that the set lacks, so they are listed too, under no name.
func (s *Set) Lagging(before record.Position) (lagging []state.Behind) {
	reached := s.env.Writer.Point().Position
	add := func(resumed state.Behind, at record.Origin, wait lane.Wait, waits bool) {
		behind := state.Behind{Table: resumed.Table, Next: reached}
		if waits {
			behind.Next, behind.Time = at.Position, time.UnixMicro(at.CommitTime).UTC()
			if time.Since(wait.Busy) >= brief {
				behind.Waits = wait.String()
			}
		}
		if behind.Next.Before(resumed.Next) {
			behind.Next, behind.Time = resumed.Next, resumed.Time
		}
		if behind.Next.Before(before) {
			lagging = append(lagging, behind)
		}
	}
	for _, t := range s.ordered {
		at, wait, waits := t.waiting()
		add(state.Behind{Table: t.Name(), Next: t.resume, Time: t.resumeTime}, at, wait, waits)
	}
	at, waits := s.Unplaced.Resume()
	add(s.unplacedResume, at, s.Unplaced.Waiting(), waits)
	return lagging
}

// FirstResume is the first position that earlier sessions did not publish, of any table.
func (s *Set) FirstResume() record.Position { return s.firstResume }

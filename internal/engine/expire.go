package engine

import (
	"log/slog"
	"slices"
	"time"

	"pgcdc/internal/config"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/slot"
)

// expirer removes gone tables from the state once nothing can need them. Like the
// replay window, that is not worth the live stream, so it never fails.
func (s *session) expirer() func() error {
	var restUntil time.Time
	return func() error {
		if time.Now().Before(restUntil) {
			return nil
		}
		horizon, err := s.replayHorizon()
		if err == nil {
			candidates := s.expiredTables(horizon)
			err = s.removeEmpty(candidates, horizon)
			// Thousands of gone tables may keep their records, and each costs a read.
			restUntil = time.Now().Add(time.Duration(len(candidates)) * time.Second)
		}
		if err != nil && s.ctx.Err() == nil {
			slog.Warn("gone tables stay in the state for now", "error", err)
		}
		return nil
	}
}

// expiredTables returns the tables that only their topics may still need, with those topics.
func (s *session) expiredTables(horizon record.LSN) map[*table][]string {
	expired := map[*table][]string{}
	listed := s.await(func() {
		for _, t := range s.ordered {
			// An earlier release gave no date, and after a gap LSNs can be used again.
			undated := t.GoneAt == 0 || t.GoneAt > later(s.resumed, s.position).Commit
			if t.Absent && !s.waiting[t] && (t.mapping != nil || undated) {
				s.retire(t)
			}
			if s.expired(t, horizon) {
				expired[t] = t.Topics()
			}
		}
	})
	if !listed {
		return nil
	}
	return expired
}

func (s *session) removeEmpty(candidates map[*table][]string, horizon record.LSN) error {
	for t, names := range candidates {
		held, err := s.anyHoldsRecords(names)
		if err != nil {
			return err
		}
		if !held {
			s.await(func() {
				// A table that has been back meanwhile is gone since a later LSN.
				if s.expired(t, horizon) {
					s.remove(t)
				}
			})
		}
	}
	return nil
}

// retire lets go of a gone table's topics. Should the table come back, its first
// row has to activate it, which moves GoneAt, so none is published after that LSN.
func (s *session) retire(t *table) {
	s.deactivate(t)
	for _, name := range t.Topics() {
		delete(s.topics, name)
	}
	s.touch(t)
}

// replayHorizon is the LSN before which neither the stream nor a replay reads again.
func (s *session) replayHorizon() (record.LSN, error) {
	live, err := s.describeSlot(s.ctx)
	if err != nil {
		return 0, err
	}
	trailing, err := slot.Describe(s.ctx, s.db, s.cfg.TrailingSlot())
	if trailing.Exists && !trailing.Invalidated {
		return min(live.Confirmed, trailing.Confirmed), err
	}
	return live.Confirmed, err
}

// expired keeps a table that the settings name, whose entry tells a table that is
// gone from a misspelling. It also keeps one that left columns out, so that they
// are not published under another name.
func (s *session) expired(t *table, horizon record.LSN) bool {
	if !t.Absent || t.GoneAt == 0 || t.GoneAt >= horizon || t.mapping != nil || migration.Withheld(t.Table) {
		return false
	}
	names := func(p config.Pattern) bool { return p.Explicit() && p.Match(t.Name) }
	return !slices.ContainsFunc(s.cfg.Tables, names) && !slices.ContainsFunc(s.cfg.TablePatterns(), names)
}

func (s *session) anyHoldsRecords(names []string) (bool, error) {
	for _, name := range names {
		if held, err := topics.HoldsRecords(s.ctx, s.kafka, name); held || err != nil {
			return held, err
		}
	}
	return false, nil
}

func (s *session) remove(t *table) {
	slog.Info("a gone table has no history left, and leaves the state", "table", t.Name)
	delete(s.tables, t.Name)
	s.ordered = slices.DeleteFunc(s.ordered, func(other *table) bool { return other == t })
	s.report.counts.Delete(t.Name)
	s.watcher.KnowHistory(t.Name, nil)
	s.state.Remove(t.Table)
	s.schemas.builtin.Load(s.state.Schemas)
}

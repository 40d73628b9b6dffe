package engine

import (
	"log/slog"
	"time"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/internal/engine/toast"
	"pgcdc/internal/store/requests"
	"pgcdc/internal/store/state"
)

// repair schedules what a change without row events calls for, unless a person
// is to choose the time.
func (s *session) repair(t *table, r catalog.Repair) {
	switch {
	case !r.Needed():
	case s.cfg.Recopy == config.RecopyManual && t.Copy == nil:
		t.Stale, t.filler = t.Stale.And(r), toast.NewFiller(s.cache, s.db, t.mapping)
		slog.Warn("the table's topic is stale", "table", t.Name, "reason", r.Reason, "fix", "pgcdc snapshot "+t.Name.Argument())
		s.touch(t)
	default:
		s.schedule(t, r)
	}
}

// schedule starts a repair. A whole copy replaces the one under way, whose rows
// may be out of date; a smaller repair waits its turn.
func (s *session) schedule(t *table, r catalog.Repair) {
	defer s.touch(t)
	if len(t.mapping.Key) == 0 || t.poll != nil {
		r = catalog.Everything(r.Reason)
	}
	t.filler = toast.NewFiller(s.cache, s.db, t.mapping)
	if t.Copy != nil && !r.All {
		t.Queued = t.Queued.And(r)
		return
	}
	s.stopJobs(t)
	t.Copy, t.retryJob = &state.Copy{Repair: r, Started: time.Now().UTC()}, time.Time{}
	if r.All {
		t.Queued, t.Stale, t.Keys = catalog.Repair{}, catalog.Repair{}, nil
	}
	slog.Log(s.ctx, t.copyLogLevel(), "copying", "table", t.Name, "reason", r.Reason)
}

// finishCopy ends a copy that has nothing left to read or sweep.
func (s *session) finishCopy(t *table) {
	c := t.Copy
	if c == nil || c.Cut == nil || len(c.Ranges) > 0 || c.Prune {
		return
	}
	slog.Log(s.ctx, t.copyLogLevel(), "copied", "table", t.Name, "rows", c.Rows, "took", time.Since(c.Started).Round(time.Millisecond))
	queued := t.Queued
	t.Copy, t.Queued = nil, catalog.Repair{}
	if queued.Needed() {
		s.schedule(t, queued)
	}
	s.touch(t)
}

func (t *table) copyLogLevel() slog.Level {
	if t.poll != nil && t.Copy.Reason == reasonPeriodic {
		return slog.LevelDebug
	}
	return slog.LevelInfo
}

const (
	reasonPeriodic = "it is reconciled periodically"
	// maxQueuedKeyBytes bounds a table's record in the state.
	maxQueuedKeyBytes = 4 * requests.MaxKeyBytes
)

// queueKeys has rows read again. Past a bound, the whole table is.
func (s *session) queueKeys(t *table, keys []state.Key) {
	if len(keys) == 0 || t.Queued.All {
		return
	}
	size := 0
	for _, list := range [][]state.Key{t.Keys, keys} {
		for _, k := range list {
			size += requests.KeyBytes(k)
		}
	}
	switch many := catalog.Everything("many of its rows have to be read again"); {
	case size <= maxQueuedKeyBytes && len(t.mapping.Key) > 0:
		t.Keys = append(t.Keys, keys...)
	case t.Copy == nil:
		s.schedule(t, many)
	case t.Copy.All && t.Copy.Cut == nil: // it has yet to read anything
	default:
		t.Queued = many // starting again might never finish
	}
	s.touch(t)
}

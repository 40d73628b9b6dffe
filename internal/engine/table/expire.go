package table

import (
	"log/slog"
	"slices"

	"pgcdc/internal/config"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/mapping/migration"
	"pgcdc/record"
)

// Expired returns the gone tables that only their topics may still need, with those
// topics. Neither the stream nor a replay reads again before horizon.
func (s *Set) Expired(horizon record.LSN) map[record.Table][]string {
	expired := map[record.Table][]string{}
	for _, t := range s.ordered {
		if !t.stored.Absent {
			continue
		}
		// An earlier release gave no date, and after a gap LSNs can be used again.
		undated := t.stored.GoneAt == 0 || t.stored.GoneAt > s.env.Writer.Next().Commit
		if t.lane.Idle() && (t.active != nil || undated) {
			t.retire()
		}
		if t.expired(horizon) {
			expired[t.Name()] = t.stored.Topics()
		}
	}
	return expired
}

// RemoveIfExpired removes a table whose topics are empty from the state. It reports
// false for one that has been back since it was listed, and so is gone since a later LSN.
func (s *Set) RemoveIfExpired(name record.Table, horizon record.LSN) (removed bool) {
	t, env := s.env.byName[name], s.env
	if t == nil || !t.lane.Idle() || t.Held() || !t.expired(horizon) {
		return false
	}
	slog.Info("a gone table has no history left, and leaves the state", "table", name)
	delete(s.env.byName, name)
	delete(env.reserved, name)
	s.ordered = slices.DeleteFunc(s.ordered, func(other *Table) bool { return other == t })
	env.Knowledge.Set(name, watch.Known{})
	st := env.Writer.State()
	st.Remove(t.stored)
	env.Schemas.Builtin().Load(st.Schemas)
	return true
}

// retire lets go of a gone table's topics. Should the table come back, its first
// row has to activate it, which moves GoneAt, so none is published after that LSN.
func (t *Table) retire() {
	t.deactivate()
	for _, name := range t.stored.Topics() {
		t.env.Topics.Remove(name)
	}
	t.markChanged()
}

// expired keeps a table that the settings name, whose entry tells a table that is
// gone from a misspelling. It also keeps one that left columns out, so that they
// are not published under another name, and an outbox, whose rows must never count as new again.
func (t *Table) expired(horizon record.LSN) bool {
	s, cfg := t.stored, t.env.Config
	if !s.Absent || s.GoneAt == 0 || s.GoneAt >= horizon || t.active != nil || s.Alarm != "" || s.IsOutbox() || migration.HasSecrets(s) {
		return false
	}
	names := func(p config.Pattern) bool { return p.Explicit() && p.Match(s.Name) }
	return !slices.ContainsFunc(cfg.Tables, names) && !slices.ContainsFunc(cfg.TablePatterns(), names)
}

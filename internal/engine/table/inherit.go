package table

import (
	"log/slog"
	"slices"
	"time"

	"pgcdc/catalog"
	"pgcdc/internal/engine/lane"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
)

// predecessor finds the table whose topic the settings give to this one, if it can hand that over.
func (t *Table) predecessor(seen migration.Sighting) *Table {
	former := t.policy.Predecessor(t.env.Writer.State(), seen.Shape.OID, func(other *state.Table) bool { return other.Absent })
	if former == nil {
		return nil
	}
	return t.env.byName[former.Name]
}

// inherit lets a table that has no history go on where its predecessor has ended. If that is
// still busy, the two collide for now, and the watcher's next finding tries again.
func (t *Table) inherit(seen migration.Sighting) error {
	const pause, pauses = 20 * time.Millisecond, 250
	former := t.predecessor(seen)
	for n := 0; former != nil && !former.lane.Idle(); n++ {
		if n == pauses {
			return nil
		}
		if err := lane.Receive(t.lane, "the table that had its topic before", time.After(pause)); err != nil {
			return err
		}
		former = t.predecessor(seen)
	}
	if former == nil {
		return nil
	}
	slog.Info("the table goes on in the topic of another", "table", t.Name(), "was", former.Name(), "topic", former.Latest().Topic)
	former.invalidate("it had another name")
	former.deactivate()
	former.backfills.Clear()
	t.env.Writer.State().HandOver(former.stored, t.stored)
	t.noteBack()
	former.markChanged()
	t.markChanged()
	return nil
}

// retryCollisions is for when a table has gone, whose topic another may be waiting for.
func (e *environment) retryCollisions() {
	for _, t := range e.byName {
		if slices.ContainsFunc(t.stored.Problems, func(p catalog.Problem) bool { return p.Kind == topics.Collision }) {
			t.askWatcher()
		}
	}
}

package table

import (
	"log/slog"

	"pgcdc/catalog"
	"pgcdc/record"
)

// Truncate publishes a TRUNCATE of some relations at its own position, so that a key's
// delete comes before its next insert. The stream waits while the topics are read.
func Truncate(tables []*Table, relations map[uint32]bool, at record.Origin) error {
	var keyless []*Table
	for _, t := range tables {
		if t.active == nil || at.Position.Before(t.resume) {
			continue
		}
		if err := t.drain(); err != nil {
			return err
		}
		t.backfills.Stop()
		t.dropCachedValues()
		switch {
		case !t.stored.AllLeavesIn(relations, at.Position.Commit):
			t.schedule(catalog.Repair{Reason: "a partition was truncated", Prune: true})
		case len(t.active.mapping.Key) == 0:
			keyless = append(keyless, t)
		default:
			if err := t.deleteAll(at); err != nil {
				return err
			}
		}
	}
	// These come last, as a crash between the commits above repeats the TRUNCATE.
	for _, t := range keyless {
		if err := t.publishTruncate(at); err != nil {
			return err
		}
	}
	return nil
}

func (t *Table) deleteAll(at record.Origin) error {
	emptied, deleted, err := t.env.Writer.DeleteAll(t.active.route, t.stored.Emptied, at)
	t.counts.Changes.Add(int64(deleted))
	if err != nil {
		return err
	}
	slog.Info("truncated", "table", t.Name(), "position", at.Position, "keys", deleted)
	t.stored.Emptied = emptied
	t.markChanged()
	return nil
}

// publishTruncate tells the consumers of a keyless table to start over.
func (t *Table) publishTruncate(at record.Origin) error {
	return t.env.Writer.Publish(t.active.route, []record.Change{{Origin: at, Op: record.Truncate}})
}

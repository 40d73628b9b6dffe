package engine

import (
	"log/slog"
	"slices"

	"pgcdc/catalog"
	"pgcdc/internal/engine/toast"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

// truncate publishes a TRUNCATE at its own position, so that a key's delete comes
// before its next insert. The stream waits while the topics are read.
func (s *session) truncate(relations []*catalog.Relation, at record.Origin) error {
	tables, emptied, err := s.truncated(relations, at)
	if err != nil {
		return err
	}
	var logs []*table
	for _, t := range tables {
		if err := s.drain(t, true); err != nil {
			return err
		}
		s.stopJobs(t)
		t.filler = toast.NewFiller(s.cache, s.db, t.mapping)
		switch {
		case !t.AllLeavesIn(emptied, at.Position.Commit):
			s.schedule(t, catalog.Repair{Reason: "a partition was truncated", Prune: true})
		case len(t.mapping.Key) == 0:
			logs = append(logs, t)
		default:
			if err := s.deleteAll(t, at); err != nil {
				return err
			}
		}
	}
	// These come last, as a crash between the commits above repeats the TRUNCATE.
	for _, t := range logs {
		if err := s.emitter.Publish(t.route, []record.Change{{Origin: at, Op: record.Truncate}}); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) truncated(relations []*catalog.Relation, at record.Origin) (tables []*table, emptied map[uint32]bool, err error) {
	emptied = map[uint32]bool{}
	for _, r := range relations {
		t, _, err := s.owner(r, at)
		if err != nil {
			return nil, nil, err
		}
		emptied[r.OID] = true
		if t != nil && t.mapping != nil && !at.Position.Before(t.resume) && !slices.Contains(tables, t) {
			tables = append(tables, t)
		}
	}
	return tables, emptied, nil
}

// deleteAll deletes every key of a table's topic. Run again after a crash, it
// finds only the keys that are left.
func (s *session) deleteAll(t *table, at record.Origin) error {
	if err := s.commitNow(); err != nil {
		return err
	}
	deleted := 0
	scan := topics.Scan{Kafka: s.kafka, Topic: t.route.Topic.Name, Codec: t.route.Codec, From: t.Emptied}
	ends, err := scan.Stale(s.ctx, func(keys []record.Row) error {
		deleted += len(keys)
		if err := s.publishDeletes(t, keys, at); err != nil {
			return err
		}
		return s.makeRoom()
	})
	if err != nil {
		return err
	}
	slog.Info("truncated", "table", t.Name, "position", at.Position, "keys", deleted)
	t.Emptied = ends
	s.touch(t)
	return nil
}

func (s *session) publishDeletes(t *table, keys []record.Row, at record.Origin) error {
	changes := make([]record.Change, len(keys))
	for i, key := range keys {
		changes[i] = record.Change{Origin: at, Op: record.Delete, Before: key, KeyOnly: true}
	}
	t.counts.changes.Add(int64(len(keys)))
	return s.emitter.Publish(t.route, changes)
}

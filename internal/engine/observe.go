package engine

import (
	"errors"
	"log/slog"
	"reflect"
	"slices"

	"pgcdc/catalog"
	"pgcdc/emit/kafka"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/mapping"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

func (s *session) applyFindings(findings []watch.Finding, at record.Origin) error {
	if err := s.reserveTopics(findings); err != nil {
		return err
	}
	s.logUnowned(findings)
	for _, f := range findings {
		if err := s.observe(s.table(f.Name), f, at); err != nil {
			return err
		}
		s.watcher.Applied(f)
	}
	s.decoder.Unbind(nil)
	return s.makeRoom()
}

// logUnowned logs once what many tables of a role that owns nothing have in common.
func (s *session) logUnowned(findings []watch.Finding) {
	var unowned catalog.Unowned
	for _, f := range findings {
		if f.Table == nil {
			continue
		}
		for _, p := range f.Table.Problems {
			if !slices.Contains(s.table(f.Name).Problems, p) {
				unowned.Take(f.Name, p)
			}
		}
	}
	if len(unowned.Tables) > 0 {
		logSkipped(unowned.Problem())
	}
}

func logSkipped(p catalog.Problem) { slog.Warn("skipped until this is fixed: "+p.Cause, "fix", p.Fix) }

// observe applies what the catalog said of a table at a watermark.
func (s *session) observe(t *table, f watch.Finding, at record.Origin) error {
	if err := s.drain(t, true); err != nil {
		return err
	}
	defer s.touch(t)
	t.Absent = f.Table == nil
	if t.Absent {
		slog.Info("the table is gone or no longer selected; its topic is kept", "table", t.Name)
		s.forget(t, "it was gone for a while")
		s.setLeaves(t, nil, at.Position.Commit)
		s.retire(t)
		t.Problems, t.Copy, t.Queued, t.Stale, t.Keys = nil, nil, catalog.Repair{}, catalog.Repair{}, nil
		return nil
	}
	s.watcher.Know(t.Name, f.Table)
	problems := f.Table.Problems
	if len(problems) == 0 {
		err := s.observeHealthy(t, f, at)
		if problem, ok := errors.AsType[catalog.Problem](err); ok {
			problems = []catalog.Problem{problem}
		} else if err != nil {
			return err
		}
	}
	for _, p := range problems {
		if p.Kind != catalog.Unreadable || t.poll != nil {
			s.forget(t, p.Cause)
		}
		// The watcher logs failing writes itself, without waiting for the stream.
		if !slices.Contains(t.Problems, p) && p.Handover == "" && p.Kind != catalog.WritesFail {
			logSkipped(p)
		}
	}
	s.watcher.KnowHistory(t.Name, t.History)
	t.Problems = problems
	return nil
}

func (s *session) observeHealthy(t *table, f watch.Finding, at record.Origin) (err error) {
	now, shape := &f.Table.Fingerprint, f.Table.Shape
	if t.poll == nil {
		t.Poll = state.Poll{}
	} else if shape, err = mapping.Polled(t.Name, shape, t.poll); err != nil {
		return err
	}
	unpublished, earlierKey := len(t.History) == 0, keyColumns(t)
	if err := s.adopt(t, shape, at); err != nil {
		return err
	}
	var repair catalog.Repair
	switch {
	case t.Fingerprint != nil:
		repair = now.RepairSince(t.Fingerprint, t.History.OnTopic())
	case t.Forgotten != "":
		repair = catalog.Everything(t.Forgotten)
	default:
		if err := s.scheduleFirstCopy(t, f, unpublished); err != nil {
			return err
		}
	}
	if s.setLeaves(t, now, at.Position.Commit) && !repair.Prune {
		repair = repair.And(catalog.Repair{Reason: "a partition was detached or dropped", Prune: true})
	}
	if t.Copy != nil && !reflect.DeepEqual(earlierKey, keyColumns(t)) {
		s.schedule(t, t.Copy.Repair) // its ranges are in the old key's order
	}
	t.Fingerprint, t.Forgotten = now, ""
	s.repair(t, repair)
	return nil
}

// keyColumns is the key as the ranges of a copy depend on it.
func keyColumns(t *table) (columns []catalog.Column) {
	if t.Fingerprint == nil || t.mapping == nil {
		return nil
	}
	shape := &t.mapping.Version.Shape
	for _, c := range shape.Named(shape.Key) {
		columns = append(columns, catalog.Column{Number: c.Number, Collation: c.Collation, Type: catalog.Type{OID: c.Type.OID}})
	}
	return columns
}

func (s *session) scheduleFirstCopy(t *table, f watch.Finding, unpublished bool) error {
	first := catalog.Everything("it is new")
	switch {
	case t.Copy != nil:
	case f.AtStart && !s.cfg.Snapshot.Initial && !s.recovered && t.poll == nil:
	case !f.Empty:
		s.schedule(t, first)
	case len(t.mapping.Key) > 0 || unpublished:
		// With nothing to copy, only what another pipeline left on the topic can differ.
		spans, err := s.kafka.Offsets(s.ctx, t.route.Topic.Name)
		first.All = false
		if slices.ContainsFunc(spans, func(span kafka.Span) bool { return span.End > 0 }) {
			s.schedule(t, first)
		}
		return err
	}
	return nil
}

// setLeaves records a table's partitions, and reports whether any has left.
func (s *session) setLeaves(t *table, now *catalog.Fingerprint, at record.LSN) (left bool) {
	attached := map[uint32]bool{}
	if now != nil && now.Partitioned {
		for _, store := range now.Stores {
			attached[store.OID] = true
			t.attach(store.OID, at)
		}
	}
	horizon := s.state.Checkpoint.Resume().Commit
	if len(s.state.Window) > 0 {
		horizon = min(horizon, s.state.Window[0].LSN)
	}
	for oid, spans := range t.Leaves {
		left = left || spans.Open() && !attached[oid]
		// A former partition matters for as long as its rows can be read again, and
		// for good if it holds columns that are left out.
		t.Leaves[oid] = slices.DeleteFunc(spans.Set(attached[oid], at), func(span state.Span) bool { return span.To != 0 && span.To < horizon })
		if len(t.Leaves[oid]) == 0 && !t.settings.Withholds() && !migration.Withheld(t.Table) {
			delete(t.Leaves, oid)
		}
	}
	if left && t.mapping != nil {
		s.decoder.Unbind(t.mapping.Target)
	}
	return left
}

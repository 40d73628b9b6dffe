package table

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"pgcdc/catalog"
	"pgcdc/emit/kafka"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

// ApplyFindings has tables apply what the catalog said of them at a watermark.
func (s *Set) ApplyFindings(findings []watch.Finding, at record.Origin) {
	makeTopics := s.reserveTopics(findings)
	s.logUnowned(findings)
	for _, f := range findings {
		t := s.Get(f.Name)
		t.partitioned = t.partitioned || f.Table != nil && f.Table.Partitioned
		t.do(at, func() error {
			defer s.env.Knowledge.Applied(f.Name)
			if s.env.reserved[f.Name] != "" {
				if err := t.lane.Await("its topic", makeTopics); err != nil {
					return err
				}
			}
			if err := t.observe(f, at); err != nil {
				return err
			}
			return t.takeEarlierRows()
		})
	}
}

// reserveTopics names the topics of new tables, and returns work that makes them all with one
// request. Each table then sees to its own topic, so the work ignores a failure.
func (s *Set) reserveTopics(findings []watch.Finding) (makeTopics func(context.Context) error) {
	env := s.env
	var specs []kafka.TopicSpec
	var names []string
	taken := env.takenTopics()
	for _, f := range findings {
		t := s.Get(f.Name)
		if f.Table == nil || len(f.Table.Problems) > 0 || t.Latest() != nil || t.isOutbox() || !t.lane.Idle() || env.reserved[f.Name] != "" {
			continue
		}
		seen := sightingOf(f)
		if _, _, err := t.policy.Plan(t.stored, seen.Shape); err != nil || t.checkSecrets(seen) != nil {
			continue // it will be skipped
		}
		name, err := topics.Name(env.Config, f.Name, 1, taken)
		if err != nil || t.predecessor(seen) != nil {
			continue
		}
		taken.Add(f.Name, name)
		env.reserved[f.Name], names = name, append(names, name)
		specs = append(specs, topics.TableSpec(env.Config, f.Name, name, len(f.Table.Shape.Key) > 0 || t.Polled()))
	}
	if len(specs) == 0 {
		return func(context.Context) error { return nil }
	}
	var once sync.Once
	return func(ctx context.Context) error {
		once.Do(func() {
			// A topic that exists is vetted when its table is placed on it.
			if existing, err := env.Kafka.DescribeTopics(ctx, names...); err == nil {
				_ = env.Topics.Create(ctx, slices.DeleteFunc(specs, func(spec kafka.TopicSpec) bool { return existing[spec.Name].Name != "" })...)
			}
		})
		return ctx.Err()
	}
}

// logUnowned logs once what many tables of a role that owns nothing have in common.
func (s *Set) logUnowned(findings []watch.Finding) {
	var unowned catalog.Unowned
	for _, f := range findings {
		if f.Table == nil {
			continue
		}
		for _, p := range f.Table.Problems {
			if !slices.Contains(s.Get(f.Name).stored.Problems, p) {
				unowned.Take(f.Name, p)
			}
		}
	}
	if len(unowned.Tables) > 0 {
		logSkipped(unowned.Problem())
	}
}

func logSkipped(p catalog.Problem) { slog.Warn("skipped until this is fixed: "+p.Cause, "fix", p.Fix) }

// observe moves the table to the phase that a finding calls for.
func (t *Table) observe(f watch.Finding, at record.Origin) error {
	defer t.markChanged()
	t.noteWhole(f.Unchanged)
	// Rows that were passed over may fit now.
	t.divert()
	maps.DeleteFunc(t.relations, func(_ uint32, r *boundRelation) bool { return r.binding == nil })
	if f.Table != nil {
		t.noteBack()
	}
	t.stored.Absent = f.Table == nil
	t.watched, t.lastFinding = f.Table != nil, f.Table
	switch {
	case f.Table == nil:
		t.leave(at)
		if f.Moved != nil && t.Latest() != nil {
			t.noteMoved(f.Moved)
		}
		return nil
	case len(f.Table.Problems) > 0:
		t.block(f.Table.Problems...)
		return nil
	}
	err := t.confirm(f, at)
	if problem, ok := errors.AsType[catalog.Problem](err); ok {
		t.block(problem)
		return nil
	}
	return err
}

func sightingOf(f watch.Finding) migration.Sighting {
	return migration.Sighting{
		Shape: f.Table.Shape, Fingerprint: &f.Table.Fingerprint, EarlierRows: migration.RowsPresent, Detached: !f.Table.Original && !f.AtStart,
	}
}

// confirm enters the phase Confirmed.
func (t *Table) confirm(f watch.Finding, at record.Origin) error {
	seen, s := sightingOf(f), t.stored
	attached := t.env.ForgetsAttachments && (t.Latest() != nil || !f.AtStart) && attachedSince(s.Fingerprint, seen.Fingerprint)
	switch {
	case f.AtStart && t.partial() && !t.env.Recovered && !t.Polled() && !t.hadAnotherName(seen.Shape.OID):
		seen.EarlierRows = migration.RowsUnwanted
	case f.Empty && !attached:
		seen.EarlierRows = migration.RowsAbsent
	}
	if !t.Polled() {
		s.Poll = state.Poll{}
	}
	if err := t.migrate(seen, at); err != nil {
		return err
	}
	if seen.EarlierRows == migration.RowsUnwanted && s.Fingerprint == nil && s.Copy == nil && !f.Empty && !t.isOutbox() {
		slog.Info("the table's present rows are not copied, since snapshot.initial is false", "table", t.Name(), "fix", "pgcdc snapshot "+t.Name().Argument())
	}
	if len(s.Problems) > 0 {
		slog.Info("the table's problem is fixed", "table", t.Name())
	}
	t.setLeaves(state.LeavesOf(seen.Fingerprint), at.Position.Commit)
	s.Fingerprint, s.Forgotten, s.Problems = seen.Fingerprint, "", nil
	s.Evidence, t.enums = catalog.Evidence{}, nil
	t.active.filler.Reconsider()
	if attached && t.isOutbox() {
		t.noteMissed("Postgres 14 may pass over the rows of a partition that is attached, up to the next connection", at)
	}
	t.noteWhole(time.UnixMicro(at.CommitTime))
	if attached {
		s.AttachedAt, t.env.awaitsConnection = at.Position.Commit, t
		t.backfills.Stop()
	}
	return nil
}

// hadAnotherName reports whether a relation's rows have gone to another table's topic.
func (t *Table) hadAnotherName(oid uint32) bool {
	return slices.ContainsFunc(t.env.Writer.State().TablesOf(oid), func(other *state.Table) bool { return other != t.stored })
}

// block enters the phase Blocked.
func (t *Table) block(problems ...catalog.Problem) {
	for _, p := range problems {
		// The stream still carries all changes of a table that the role cannot read.
		if p.Kind != catalog.Unreadable || t.Polled() {
			t.invalidate(p.Cause)
		}
		// The watcher logs failing writes itself, without waiting for the stream.
		if !slices.Contains(t.stored.Problems, p) && p.Handover == "" && p.Kind != catalog.WritesFail {
			logSkipped(p)
		}
	}
	t.stored.Problems = problems
}

// leave enters the phase Gone.
func (t *Table) leave(at record.Origin) {
	slog.Info("the table is gone or no longer selected; its topic is kept", "table", t.Name())
	if s := t.stored; s.IsOutbox() && s.Fingerprint == nil && !slices.Contains([]string{"", Renamed, wasGone}, s.Forgotten) {
		t.noteMissed(s.Forgotten, at) // it may never be confirmed under this name again
	}
	t.abandonEarlierRows(errUnreadable)
	t.invalidate(wasGone)
	t.setLeaves(nil, at.Position.Commit)
	t.retire()
	t.backfills.Clear()
	t.stored.Problems = nil
	t.env.retryCollisions()
}

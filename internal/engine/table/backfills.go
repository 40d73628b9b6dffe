package table

import (
	"log/slog"
	"slices"
	"time"

	"pgcdc/catalog"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/engine/backfill"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/source/selection"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// StartBackfills starts the jobs that the tables call for, as far as there are workers.
func (s *Set) StartBackfills(now time.Time) {
	for _, t := range s.ordered {
		if !t.backfills.HasWork(now) || t.Phase() != Confirmed {
			continue
		}
		if periodic := t.backfills.Periodic(now); periodic.Needed() {
			t.schedule(periodic)
		}
		if t.backfills.BeginAudit(now) {
			t.markChanged()
		}
		t.backfills.Start(backfill.Version{
			Mapping: t.active.mapping, Route: t.active.route, Fingerprint: t.stored.Fingerprint, OnTopic: slices.Clone(t.stored.History.OnTopic()),
		}, now)
	}
}

// BackfillFailed has a failed job tried again later.
func (s *Set) BackfillFailed(f backfill.Failure) {
	if t := s.byName[f.Table]; t != nil && t.backfills.Fail(f) {
		t.markChanged()
	}
}

// ApplyStep publishes what a backfill has read, at its watermark.
func (s *Set) ApplyStep(step *backfill.Step, at record.Origin) error {
	t := s.byName[step.Table]
	if t == nil || !t.backfills.Wants(step) {
		return nil
	}
	// Each of these two may drop the step's job.
	if err := t.drain(); err != nil || !t.backfills.Wants(step) {
		return err
	}
	if err := t.observeIfChanged(step.Seen, at); err != nil || !t.backfills.Wants(step) {
		return err
	}
	out := t.backfills.Apply(step)
	if !out.StartsOver {
		return t.publishOutput(out, &at)
	}
	if err := t.publishTruncate(at); err != nil {
		return err
	}
	at.Position.Ordinal++
	t.keylessNext, t.env.undrained[t] = at, true
	return t.publishOutput(out, &t.keylessNext)
}

// observeIfChanged applies a migration that a job has seen before the watcher has.
func (t *Table) observeIfChanged(seen *catalog.Table, at record.Origin) error {
	if seen == nil {
		return nil
	}
	seen = new(*seen)
	seen.Problems = slices.Clone(seen.Problems)
	selection.Adjust(t.env.Config, seen, t.stored.History)
	if watch.Same(seen, &catalog.Table{Fingerprint: *t.stored.Fingerprint}) {
		return nil
	}
	return t.observe(watch.Finding{Name: t.Name(), Table: seen}, at)
}

// publishKeyless publishes more of a keyless table's snapshot. Unless forced it takes
// one chunk, and then lets other tables have their turn.
func (t *Table) publishKeyless(force bool) error {
	for t.backfills.InKeyless() {
		out, ready := t.backfills.NextKeyless(force)
		if !ready {
			return nil
		}
		if err := t.publishOutput(out, &t.keylessNext); err != nil || !force {
			return err
		}
	}
	return nil
}

// publishOutput adds a step's rows to the transaction that saves its progress. After
// an error that progress is ahead of the rows, so nothing more may be committed.
func (t *Table) publishOutput(out backfill.Output, at *record.Origin) error {
	changes := slices.Grow(t.env.scratch[:0], len(out.Rows))
	for _, row := range out.Rows {
		changes = append(changes, record.Change{Origin: *at, Op: record.Read, After: row})
		at.Position.Ordinal++
	}
	err := t.publish(changes)
	clear(changes)
	t.env.scratch = changes
	if err != nil {
		return err
	}
	t.counts.Changes.Add(int64(len(out.Gone)))
	if out.Audited {
		t.counts.Audited.Add(int64(len(out.Rows) + len(out.Gone)))
	}
	if err := t.env.Writer.Delete(t.active.route, out.Gone, *at); err != nil {
		return err
	}
	out.Release()
	t.markChanged()
	return t.env.Writer.MakeRoom()
}

// repair schedules what a migration calls for, unless a person is to choose the time.
func (t *Table) repair(d migration.Decision) error {
	underWay := t.stored.Backfilling()
	if d.SweepIfUsed && !underWay {
		spans, err := t.env.Kafka.Offsets(t.env.ctx, t.Latest().Topic)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(spans, func(span kafka.Span) bool { return span.End > 0 }) {
			t.schedule(catalog.Repair{Reason: "it is new", Prune: true})
		}
	}
	switch {
	case !d.Repair.Needed():
	case d.Urgent || t.env.Config.Recopy != config.RecopyManual || underWay:
		t.schedule(d.Repair)
	default:
		slog.Warn("the table's topic is stale", "table", t.Name(), "reason", d.Repair.Reason, "fix", "pgcdc snapshot "+t.Name().Argument())
		t.backfills.Postpone(d.Repair)
		t.dropCachedValues()
		t.markChanged()
	}
	return nil
}

func (t *Table) schedule(r catalog.Repair) {
	t.backfills.Schedule(r)
	t.dropCachedValues()
	t.markChanged()
}

// readAgain has some rows read from the table and published again.
func (t *Table) readAgain(keys []state.Key) {
	if len(keys) == 0 {
		return
	}
	if instead := t.backfills.AddKeys(keys); instead.Needed() {
		t.schedule(instead)
	}
	t.markChanged()
}

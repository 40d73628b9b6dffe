package engine

import (
	"log/slog"
	"slices"

	"pgcdc/catalog"
	"pgcdc/internal/engine/backfill"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/source/selection"
	"pgcdc/record"
)

// logCopy is the copy of a table without a key, while its rows are being published.
type logCopy struct {
	*backfill.LogCopy
	job  backfill.Job
	next record.Origin
}

func (s *session) applyStep(step *backfill.Step, at record.Origin) error {
	t := s.tables[step.Name]
	if t.running[step.Job] == nil {
		return nil
	}
	if err := s.drain(t, true); err != nil {
		return err
	}
	if step.Table != nil && t.running[step.Job] != nil {
		seen := new(*step.Table) // the job goes on reading its own
		seen.Problems = slices.Clone(seen.Problems)
		selection.Adjust(s.cfg, seen, t.History)
		if !watch.Same(seen, &catalog.Table{Fingerprint: *t.Fingerprint}) {
			if err := s.observe(t, watch.Finding{Name: t.Name, Table: seen}, at); err != nil {
				return err
			}
		}
	}
	if t.running[step.Job] == nil {
		return nil
	}
	nulls := t.Poll.NullCursors
	out := step.Apply(t.Table)
	if t.Poll.NullCursors > nulls {
		slog.Warn("rows with a NULL cursor or key are left out", "table", t.Name, "rows", t.Poll.NullCursors)
	}
	if out.Log != nil {
		if err := s.emitter.Publish(t.route, []record.Change{{Origin: at, Op: record.Truncate}}); err != nil {
			return err
		}
		at.Position.Ordinal++
		t.log, s.waiting[t] = &logCopy{out.Log, step.Job, at}, true
		return s.publishOutput(t, step.Job, out, &t.log.next)
	}
	return s.publishOutput(t, step.Job, out, &at)
}

// drainLog publishes the rows of a keyless table's copy that have been read, or
// with wait all of them.
func (s *session) drainLog(t *table, wait bool) error {
	for t.log != nil {
		log := t.log
		out, ok, err := log.Next(t.Table, wait)
		if err != nil {
			return s.jobFailed(t, log.job, err)
		}
		if !ok {
			return nil
		}
		if err := s.publishOutput(t, log.job, out, &log.next); err != nil {
			return err
		}
		if !wait {
			s.wakeLoop() // other tables have their turn first
			return nil
		}
	}
	return nil
}

// publishOutput adds a job's rows and its progress to one transaction.
func (s *session) publishOutput(t *table, job backfill.Job, out backfill.Output, at *record.Origin) error {
	s.copied = slices.Grow(s.copied[:0], len(out.Rows))
	for _, row := range out.Rows {
		s.copied = append(s.copied, record.Change{Origin: *at, Op: record.Read, After: row})
		at.Position.Ordinal++
	}
	err := s.publish(t, s.copied)
	if clear(s.copied); err != nil {
		return torn(err)
	}
	if err := s.publishDeletes(t, out.Gone, *at); err != nil {
		return torn(err)
	}
	if out.Release != nil {
		out.Release()
	}
	t.Failure = ""
	if out.Done {
		s.endJob(t, job)
		s.finishCopy(t)
	}
	s.touch(t)
	return s.makeRoom()
}

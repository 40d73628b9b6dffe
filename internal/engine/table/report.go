package table

import (
	"strings"
	"time"

	"pgcdc/record"
)

// Report is a table as the metrics and the log show it.
type Report struct {
	Name      record.Table
	Condition string
	Version   int
	// Alarm says that a breaking change has not been accepted, and Failing that a read fails.
	Alarm, Failing bool
	// Rows and Estimate are those of the backfill under way.
	Rows, Estimate int64
	// ReadingSince is when that backfill began, and zero unless a job is at work on it.
	ReadingSince time.Time
	NullCursors  int64
	Counts       *Counts
	// Oldest is when its first unpublished change was committed, and zero unless it lags.
	Oldest time.Time
	// Waits is what that change, or else its backfill, has been waiting for.
	Waits string
}

// Reports describes the tables that are not gone, and those with an alarm.
func (s *Set) Reports() []Report {
	reports := make([]Report, 0, len(s.ordered))
	for _, t := range s.ordered {
		stored := t.stored
		if stored.Absent && stored.Alarm == "" {
			continue
		}
		r := Report{
			Name: stored.Name, Condition: stored.Condition(), Version: len(stored.History),
			Alarm: stored.Alarm != "", Failing: stored.Failure != "", NullCursors: stored.Poll.NullCursors, Counts: t.counts,
		}
		r.Waits, _, _ = strings.Cut(stored.Waits, ":")
		if at, wait, waits := t.waiting(); waits {
			r.Oldest = time.UnixMicro(at.CommitTime)
			if wait.For != "" && time.Since(wait.Busy) >= brief {
				r.Waits = wait.For
			}
		}
		if c := stored.Copy; c != nil {
			r.Rows, r.Estimate = c.Rows, c.Estimate
			if t.backfills.Busy() && !c.Audit {
				r.ReadingSince = c.Started
			}
		}
		reports = append(reports, r)
	}
	return reports
}

package engine

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"pgcdc/record"
)

// report is what the loop shows to the metrics endpoint.
type report struct {
	recoveries, polls, commits, commitNanos atomic.Int64
	lagBytes, heldWAL, sourceTime           atomic.Int64

	counts sync.Map // of *tableCounts, by record.Table
	tables atomic.Pointer[[]tableReport]
	// The loop's own.
	refreshed, logged time.Time
}

type tableCounts struct{ changes, violations atomic.Int64 }

type tableReport struct {
	labels, condition       string
	version, alarm, failing int
	rows, estimate, nulls   int64
	counts                  *tableCounts
}

func (r *report) countsOf(name record.Table) *tableCounts {
	stored, _ := r.counts.LoadOrStore(name, &tableCounts{})
	counts, _ := stored.(*tableCounts)
	return counts
}

var labelEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// reportTables refreshes the tables' metrics, and now and then logs copies' progress.
func (s *session) reportTables() {
	const refreshEvery, logEvery = 500 * time.Millisecond, 10 * time.Second
	r, now := &s.report, time.Now()
	if now.Sub(r.refreshed) < refreshEvery {
		return
	}
	log := now.Sub(r.logged) >= logEvery
	if r.refreshed = now; log {
		r.logged = now
	}
	reports := make([]tableReport, 0, len(s.ordered))
	for _, t := range s.ordered {
		if t.Absent {
			continue
		}
		report := tableReport{
			labels: `table="` + labelEscaper.Replace(t.Name.String()) + `"`, condition: t.Condition(), version: len(t.History),
			alarm: count(t.Alarm != ""), failing: count(t.Failure != ""), nulls: t.Poll.NullCursors, counts: t.counts,
		}
		if t.Copy != nil {
			report.rows, report.estimate = t.Copy.Rows, t.Copy.Estimate
			if log && len(t.running) > 0 && now.Sub(t.Copy.Started) > logEvery/2 {
				slog.Info(report.condition, "table", t.Name, "rows", report.rows, "estimate", report.estimate)
			}
		}
		reports = append(reports, report)
	}
	r.tables.Store(&reports)
}

func count(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

// WriteMetrics writes the pipeline's metrics in Prometheus's text format.
func (p *Pipeline) WriteMetrics(w io.Writer) {
	r := &p.report
	write := func(name string, value any) { _, _ = fmt.Fprintln(w, "pgcdc_"+name, value) }
	write("ready", count(p.Ready()))
	write("recoveries_total", r.recoveries.Load())
	write("catalog_polls_total", r.polls.Load())
	write("commits_total", r.commits.Load())
	write("commit_seconds_total", time.Duration(r.commitNanos.Load()).Seconds())
	write("lag_bytes", r.lagBytes.Load())
	write("held_wal_bytes", r.heldWAL.Load())
	if reached := r.sourceTime.Load(); reached > 0 {
		write("lag_seconds", max(time.Since(time.UnixMicro(reached)).Seconds(), 0))
	}
	if r.tables.Load() == nil {
		return
	}
	for _, t := range *r.tables.Load() {
		labels := "{" + t.labels + "}"
		write(`table_state{`+t.labels+`,state="`+t.condition+`"}`, 1)
		write("table_version"+labels, t.version)
		write("table_breaking_change"+labels, t.alarm)
		write("table_read_failing"+labels, t.failing)
		write("table_changes_total"+labels, t.counts.changes.Load())
		write("table_violations_total"+labels, t.counts.violations.Load())
		write("table_copied_rows"+labels, t.rows)
		write("table_estimated_rows"+labels, t.estimate)
		write("table_null_cursor_rows"+labels, t.nulls)
	}
}

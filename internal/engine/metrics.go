package engine

import (
	"io"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"pgcdc/internal/engine/lane"
	"pgcdc/internal/engine/table"
	"pgcdc/record"
)

// stallAfter is how long the loop or a commit may stand still before the pipeline is not ready.
const stallAfter = 10 * time.Second

// meters are a pipeline's metrics.
type meters struct {
	set                              *metrics.Set
	recoveries, polls, commits       *metrics.Counter
	commitSeconds                    *metrics.FloatCounter
	lagBytes, heldWAL                *metrics.Gauge
	parkedMemory, parkedDisk, slowed *metrics.Gauge
	// progressed is when the loop last went round, in Unix nanoseconds, or 0.
	progressed atomic.Int64
	// sourceTime is the time up to which the topics are complete, in Unix microseconds.
	sourceTime atomic.Int64
	tables     atomic.Pointer[[]table.Report]

	// Only the loop uses these.
	counts            map[record.Table]*table.Counts
	refreshed, logged time.Time
}

func newMeters() *meters {
	set := metrics.NewSet()
	m := &meters{
		set: set, counts: map[record.Table]*table.Counts{},
		recoveries:    set.NewCounter("pgcdc_recoveries_total"),
		polls:         set.NewCounter("pgcdc_catalog_polls_total"),
		commits:       set.NewCounter("pgcdc_commits_total"),
		commitSeconds: set.NewFloatCounter("pgcdc_commit_seconds_total"),
		lagBytes:      set.NewGauge("pgcdc_lag_bytes", nil),
		heldWAL:       set.NewGauge("pgcdc_held_wal_bytes", nil),
		parkedMemory:  set.NewGauge(`pgcdc_parked_bytes{in="memory"}`, nil),
		parkedDisk:    set.NewGauge(`pgcdc_parked_bytes{in="disk"}`, nil),
		slowed:        set.NewGauge("pgcdc_stream_slowed", nil),
	}
	m.tables.Store(new([]table.Report))
	set.NewGauge("pgcdc_ready", func() float64 { return float64(oneIf(m.ready())) })
	set.RegisterMetricsWriter(m.writeVarying)
	return m
}

func (m *meters) ready() bool { return time.Since(time.Unix(0, m.progressed.Load())) < stallAfter }

func (m *meters) countsOf(name record.Table) *table.Counts {
	if m.counts[name] == nil {
		m.counts[name] = &table.Counts{}
	}
	return m.counts[name]
}

// refresh takes the tables' reports, and now and then logs backfills' progress.
func (m *meters) refresh(tables *table.Set, lanes *lane.Set, now time.Time) {
	const refreshEvery, logEvery = 500 * time.Millisecond, 10 * time.Second
	if now.Sub(m.refreshed) < refreshEvery {
		return
	}
	memory, disk := lanes.Parked()
	m.parkedMemory.Set(float64(memory))
	m.parkedDisk.Set(float64(disk))
	m.slowed.Set(float64(oneIf(lanes.Full() != nil)))
	reports := tables.Reports()
	m.tables.Store(&reports)
	m.refreshed = now
	if now.Sub(m.logged) < logEvery {
		return
	}
	m.logged = now
	for _, r := range reports {
		if !r.ReadingSince.IsZero() && now.Sub(r.ReadingSince) > logEvery/2 {
			slog.Info(r.Condition, "table", r.Name, "rows", r.Rows, "estimate", r.Estimate)
		}
	}
}

// writeVarying writes the series that come and go.
func (m *meters) writeVarying(w io.Writer) {
	if reached := m.sourceTime.Load(); reached > 0 {
		metrics.WriteGaugeFloat64(w, "pgcdc_lag_seconds", max(time.Since(time.UnixMicro(reached)).Seconds(), 0))
	}
	for _, r := range *m.tables.Load() {
		// A table's name prints with no control character, so Go's quoting is Prometheus's.
		label := "table=" + strconv.QuoteToGraphic(r.Name.String())
		series := func(name string) string { return "pgcdc_table_" + name + "{" + label + "}" }
		metrics.WriteGaugeUint64(w, "pgcdc_table_state{"+label+`,state="`+r.Condition+`"}`, 1)
		lag := 0.0
		if !r.Oldest.IsZero() {
			lag = max(time.Since(r.Oldest).Seconds(), 0)
		}
		metrics.WriteGaugeFloat64(w, series("lag_seconds"), lag)
		metrics.WriteGaugeUint64(w, "pgcdc_table_waiting{"+label+",for="+strconv.Quote(r.Waits)+"}", oneIf(r.Waits != ""))
		metrics.WriteCounterUint64(w, series("withheld_total"), uint64(r.Counts.Withheld.Load()))
		metrics.WriteGaugeUint64(w, series("version"), uint64(r.Version))
		metrics.WriteGaugeUint64(w, series("breaking_change"), oneIf(r.Alarm))
		metrics.WriteGaugeUint64(w, series("read_failing"), oneIf(r.Failing))
		metrics.WriteCounterUint64(w, series("changes_total"), uint64(r.Counts.Changes.Load()))
		metrics.WriteCounterUint64(w, series("violations_total"), uint64(r.Counts.Violations.Load()))
		metrics.WriteCounterUint64(w, series("audit_differences_total"), uint64(r.Counts.Audited.Load()))
		metrics.WriteGaugeUint64(w, series("copied_rows"), uint64(r.Rows))
		metrics.WriteGaugeUint64(w, series("estimated_rows"), uint64(max(r.Estimate, 0)))
		metrics.WriteGaugeUint64(w, series("null_cursor_rows"), uint64(r.NullCursors))
	}
}

func oneIf(condition bool) uint64 {
	if condition {
		return 1
	}
	return 0
}

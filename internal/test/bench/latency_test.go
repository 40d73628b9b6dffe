//go:build bench

package bench

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// writeAtRate commits a row each millisecond, and calls sending before each.
func writeAtRate(r *rig.Rig, rows int, sending func(i int)) {
	first, start := rig.Query[int](r, `SELECT coalesce(max(id), 0) + 1 FROM wide`), time.Now()
	conn := r.Conn().PgConn()
	_, err := conn.Prepare(r.T.Context(), "", `INSERT INTO wide SELECT `+wideValues+` FROM (SELECT $1::int g) s`, nil)
	require.NoError(r.T, err)
	for i := range rows {
		time.Sleep(time.Until(start.Add(time.Duration(i) * time.Millisecond)))
		sending(i)
		_, err := conn.ExecPrepared(r.T.Context(), "", [][]byte{strconv.AppendInt(nil, int64(first+i), 10)}, nil, nil).Close()
		require.NoError(r.T, err)
	}
}

// measureLatency times each row from just before its INSERT until a consumer of
// committed records has it. The first third warms up.
func measureLatency(b *testing.B, r *rig.Rig, who, prefix string) {
	const rows, warmUp = 30_000, 10_000
	arrived, sent := make([]time.Time, rows), make([]time.Time, rows)
	c := client(r, kgo.ConsumeTopics(prefix+".public.wide"), kgo.MetadataMinAge(100*time.Millisecond))
	ctx, cancel := context.WithTimeout(b.Context(), rig.Patience)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for count := 0; count < rows && ctx.Err() == nil; {
			c.PollFetches(ctx).EachRecord(func(record *kgo.Record) { arrived[keyOf(record)-1], count = time.Now(), count+1 })
		}
	}()
	writeAtRate(r, rows, func(i int) { sent[i] = time.Now() })
	<-done
	check(r, "^"+prefix+`\.public\.wide$`, series(rows))

	var latencies []time.Duration
	for i := warmUp; i < rows; i++ {
		latencies = append(latencies, arrived[i].Sub(sent[i]))
	}
	slices.Sort(latencies)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(latencies[len(latencies)/2].Seconds()*1000, who+"-p50-ms")
	b.ReportMetric(latencies[len(latencies)*99/100].Seconds()*1000, who+"-p99-ms")
}

// A tail differs by half from one turn to the next, so it gets more turns than a rate does.
func BenchmarkLatency(b *testing.B) {
	for turn := range 5 {
		b.Run(strconv.Itoa(turn), func(b *testing.B) { measureBoth(b, forLatency, measureLatency) })
	}
}

// measureBoth measures pgcdc and then Debezium, each while it streams an empty table of its own.
func measureBoth(b *testing.B, tuning map[string]string, measure func(b *testing.B, r *rig.Rig, who, prefix string)) {
	r := newRig(b).SQL(createWide).Start()
	r.CatchUp()
	measure(b, r, "pgcdc", r.Name)
	r.Stop()

	r = newRig(b).SQL(createWide)
	d := newDebezium(b, r, r.Name, tuning)
	d.start()
	d.streaming()
	measure(b, r, "debezium", d.name)
	d.stop()
}

// The writers go on while pgcdc catches up, which it has once a mark comes through at once.
func BenchmarkCatchUp(b *testing.B) {
	const rate, stopped, atOnce = 2000, 30 * time.Second, 250 * time.Millisecond
	r := newRig(b).SQL(createWide, `CREATE SEQUENCE ids`).Start()
	arrival := arrivals(r, r.Name)
	arrival(mark(r))
	script := filepath.Join(b.TempDir(), "insert.sql")
	require.NoError(b, os.WriteFile(script, []byte(`INSERT INTO wide SELECT `+wideValues+` FROM (SELECT nextval('ids')::int g) s`), 0o600))
	const seconds = 70
	writers, err := testbed.StartProcess(r.Postgres.Bin("pgbench"), []string{
		"-n", "-M", "prepared", "-c", "4", "-R", strconv.Itoa(rate), "-T", strconv.Itoa(seconds), "-f", script, r.URL(),
	})
	require.NoError(b, err)
	defer writers.Kill()
	r.Stop()
	time.Sleep(stopped)

	start := time.Now()
	r.Launch()
	for sent := start; arrival(mark(r)).Sub(sent) > atOnce; {
		sent = time.Now()
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(time.Since(start).Seconds(), "caught-up-s")
	require.False(b, writers.Exited(), writers.Log())

	_, err = writers.Wait(rig.Patience)
	require.NoError(b, err)
	rows := rig.Query[int](r, `SELECT count(*) FROM wide`)
	b.ReportMetric(float64(rows)/seconds, "transactions/s")
	check(r, "^"+r.Name+`\.public\.wide$`, series(rows))
}

func BenchmarkStart(b *testing.B) {
	r := newRig(b).SQL(createWide).Start()
	r.SQL(insertWide("wide", 1, 1000)).CatchUp()
	arrival := arrivals(r, r.Name)
	arrival(mark(r))
	waiting, start := mark(r.Stop()), time.Now()
	r.Launch()
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(arrival(waiting).Sub(start).Milliseconds()), "first-record-ms")

	time.Sleep(20 * time.Second)
	b.ReportMetric(megabytes(r.Process.PeakRSS()), "idle-MB")
}

// BenchmarkPolling takes the CPU of all of pgcdc's connections while nothing changes.
func BenchmarkPolling(b *testing.B) {
	const partitions, period = 5000, 30 * time.Second
	r := newRig(b).SQL(createWide+` PARTITION BY LIST (id)`, fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..%d LOOP
		EXECUTE format('CREATE TABLE p%%s PARTITION OF wide FOR VALUES IN (%%1$s)', i); COMMIT; END LOOP; END $$`, partitions))
	r.Admin(`VACUUM ANALYZE`).Set("snapshot.initial", "false").Start().Sync().Sync()
	spent := func() (total time.Duration) {
		for _, pid := range rig.Query[[]int](r, `SELECT array_agg(pid) FROM pg_stat_activity WHERE usename = $1`, r.Role) {
			total += testbed.CPU(pid)
		}
		return total
	}
	before := spent()
	time.Sleep(period)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*(spent()-before).Seconds()/period.Seconds(), "postgres-%")
	r.Stop()
}

// BenchmarkSteadyLoad raises the writers' rate by steps, until they or the connector fall behind.
func BenchmarkSteadyLoad(b *testing.B) { measureBoth(b, nil, highestLoad) }

// highestLoad counts a rate as kept up with if its last row can be read soon after it was due.
func highestLoad(b *testing.B, r *rig.Rig, who, prefix string) {
	const step, grace, perTransaction = 6 * time.Second, 500 * time.Millisecond, 1000
	arrival, rows, highest := arrivals(r, prefix), 0, 0
	arrival(mark(r))
	for rate := 20_000; ; rate += rate / 7 {
		start := time.Now()
		for due := start; due.Sub(start) < step; due = due.Add(perTransaction * time.Second / time.Duration(rate)) {
			time.Sleep(time.Until(due))
			r.SQL(insertWide("wide", rows+1, rows+perTransaction))
			rows += perTransaction
		}
		if arrival(mark(r)).Sub(start) > step+grace {
			break
		}
		highest = rate
	}
	check(r, "^"+prefix+`\.public\.wide$`, series(rows))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(highest), who+"/s")
}

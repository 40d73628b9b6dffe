//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/rig"
)

// backlog is writes that wait for a stopped connector.
type backlog struct {
	write func()
	// topics matches their topics, after the prefix.
	topics string
	want   func() tally
}

// pileUp writes a backlog between two marks, behind a stopped pgcdc.
func (w backlog) pileUp(r *rig.Rig) (first, last int64) {
	r.Start().CatchUp()
	first = mark(r.Stop())
	w.write()
	return first, mark(r)
}

// drain times pgcdc from its launch until the last mark can be read.
func (w backlog) drain(b *testing.B, r *rig.Rig, who string, last int64) {
	arrival, start := arrivals(r, r.Name), time.Now()
	r.Launch()
	took, cpu := arrival(last).Sub(start), r.Process.CPU()
	report(b, who, w.want().records, took, cpu)
	b.ReportMetric(megabytes(r.Process.PeakRSS()), who+"-MB")
	check(r.Stop(), "^"+r.Name+w.topics, w.want())
}

func (w backlog) alone(b *testing.B, r *rig.Rig, who string) {
	_, last := w.pileUp(r)
	w.drain(b, r, who, last)
}

// compare has every reader drain the same WAL, one after another.
func (w backlog) compare(b *testing.B, r *rig.Rig) {
	d := newDebezium(b, r, nil)
	d.start()
	d.streaming()
	d.stop()
	r.Start().Stop().SQL(`SELECT pg_create_logical_replication_slot('plain', 'pgoutput')`)
	first, last := w.pileUp(r)
	end, changes := rig.Query[string](r, `SELECT pg_current_wal_lsn()::text`), w.want().records

	start := time.Now()
	r.SQL(`SET work_mem = '2GB'`, `SELECT count(*) FROM pg_logical_slot_peek_binary_changes('plain', NULL, NULL, 'proto_version', '1', 'publication_names', 'pgcdc_`+r.Name+`')`)
	report(b, "decoding-alone", changes, time.Since(start), 0)

	start = time.Now()
	output, err := exec.Command(r.Postgres.Bin("pg_recvlogical"), "--dbname", r.URL(), "--slot", "plain", "--start", "--endpos", end,
		"--file", os.DevNull, "--fsync-interval", "0", "--no-loop", "-o", "proto_version=1", "-o", "publication_names=pgcdc_"+r.Name).CombinedOutput()
	require.NoError(b, err, "%s", output)
	report(b, "pg_recvlogical", changes, time.Since(start), 0)
	r.SQL(`SELECT pg_drop_replication_slot('plain')`)

	w.drain(b, r, "pgcdc", last)

	// Debezium is timed from its first record, so its start costs it nothing.
	arrival := arrivals(r, d.name)
	started := make(chan error)
	go func() { started <- d.Create(d.name, d.settings) }()
	start, cpu := arrival(first), d.Process.CPU()
	report(b, "debezium", changes, arrival(last).Sub(start), d.Process.CPU()-cpu)
	require.NoError(b, <-started)
	b.ReportMetric(megabytes(d.Process.PeakRSS()), "debezium-MB")
	d.stop()
	check(r, "^"+d.name+w.topics, w.want())
}

func inserts(r *rig.Rig, rows int) backlog {
	r.SQL(createWide)
	return backlog{func() { r.SQL(insertWide("wide", 1, rows)) }, `\.public\.wide$`, func() tally { return series(rows) }}
}

func BenchmarkInserts(b *testing.B) {
	r := newRig(b)
	inserts(r, 1_000_000).compare(b, r)
}

func BenchmarkPgbench(b *testing.B) {
	r := newRig(b).Set("snapshot.initial", "false")
	pgbench := func(args ...string) {
		output, err := exec.Command(r.Postgres.Bin("pgbench"), append(args, r.URL())...).CombinedOutput()
		require.NoError(b, err, "%s", output)
	}
	pgbench("-i", "-s", "4")
	r.SQL(`ALTER TABLE pgbench_history REPLICA IDENTITY FULL`)
	backlog{func() { pgbench("-n", "-M", "prepared", "-c", "4", "-t", "40000") }, `\.public\.pgbench_`, func() tally {
		return tally{4 * rig.Query[int64](r, `SELECT count(*) FROM pgbench_history`), rig.Query[int64](r, `SELECT sum(aid + tid + bid) FROM pgbench_history`)}
	}}.compare(b, r)
}

func BenchmarkBacklogSize(b *testing.B) {
	for _, rows := range []int{500_000, 5_000_000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			r := newRig(b)
			inserts(r, rows).alone(b, r, "pgcdc")
		})
	}
}

func BenchmarkReplayWindow(b *testing.B) {
	for _, keep := range []string{"1h", "0"} {
		r := newRig(b).Set("replay.keep", keep)
		inserts(r, 1_000_000).alone(b, r, "keep-"+keep)
	}
}

// Each transaction writes a row to each table, which is the worst case for batching.
func BenchmarkThousandTables(b *testing.B) {
	r := newRig(b).SQL(createWide, insertWide("wide", 1, 1000),
		`DO $$ BEGIN FOR t IN 1..1000 LOOP EXECUTE format('CREATE TABLE t%s (LIKE wide INCLUDING ALL)', t); END LOOP; END $$`)
	r.Set("exclude", "wide")
	write := `DO $$ BEGIN FOR i IN 0..499 LOOP FOR t IN 1..1000 LOOP
		EXECUTE format('INSERT INTO t%s SELECT ` + quoted(wideValues) + ` FROM (SELECT $1 g) s', t) USING i * 1000 + t; END LOOP; COMMIT; END LOOP; END $$`
	backlog{func() { r.SQL(write) }, `\.public\.t\d`, func() tally { return series(500_000) }}.alone(b, r, "pgcdc")
}

func quoted(sql string) string { return strings.NewReplacer("'", "''", "%", "%%").Replace(sql) }

// Each row is updated once, so that every large value has to be read from the table.
func BenchmarkUpdates(b *testing.B) {
	const rows = 300_000
	for who, noteRepeats := range map[string]int{"plain": 1, "toasted": 80} {
		r := newRig(b).Set("snapshot.initial", "false").SQL(createWide, `ALTER TABLE wide ALTER note SET STORAGE EXTERNAL`,
			strings.Replace(insertWide("wide", 1, rows), "md5(g::text),", fmt.Sprintf("repeat(md5(g::text), %d),", noteRepeats), 1), `VACUUM ANALYZE wide`)
		update := fmt.Sprintf(`DO $$ BEGIN FOR i IN 1..%d BY 1000 LOOP UPDATE wide SET quantity = 0 WHERE id BETWEEN i AND i + 999; COMMIT; END LOOP; END $$`, rows)
		backlog{func() { r.SQL(update) }, `\.public\.wide$`, func() tally { return series(rows) }}.alone(b, r, who)
	}
}

func BenchmarkTwoPipelines(b *testing.B) {
	const rows = 500_000
	r := newRig(b).SQL(createWide, `CREATE TABLE other (LIKE wide INCLUDING ALL)`)
	names, launch := map[string]string{r.Name + "a": "wide", r.Name + "b": "other"}, func(name, table string) {
		r.Set("name", name).Set("tables", "mark,"+table).Launch()
	}
	for name, table := range names {
		launch(name, table)
		r.AwaitReady()
		arrivals(r, name)(mark(r))
		r.Stop()
	}
	last := mark(r.SQL(insertWide("wide", 1, rows), insertWide("other", 1, rows)))
	start, end := time.Now(), time.Time{}
	for name, table := range names {
		launch(name, table)
	}
	for name := range names {
		end = arrivals(r, name)(last)
	}
	report(b, "both", 2*rows, end.Sub(start), 0)
	for name, table := range names {
		check(r, "^"+name+`\.public\.`+table, series(rows))
	}
}

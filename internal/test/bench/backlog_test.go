//go:build bench

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// backlog is writes that wait for a stopped connector.
type backlog struct {
	write func()
	// topics matches their topics, after the prefix.
	topics string
	want   func() tally
}

// follower is a pipeline that has stopped at the start of a backlog.
type follower struct {
	*rig.Rig
	name string
}

func follow(r *rig.Rig, name string) follower {
	arrival := arrivals(rename(r, name), name)
	r.Start()
	arrival(mark(r))
	return follower{r.Stop(), name}
}

func (f follower) catchUp() {
	rigName := f.Name
	f.Name = f.name
	f.CatchUp()
	f.Name = rigName
}

// drain times pgcdc from its launch until the last mark can be read.
func (w backlog) drain(f follower, last int64) timing {
	arrival := arrivals(f.Rig, f.name)
	run := timed(func() {
		f.Set("name", f.name).Launch()
		arrival(last)
		f.catchUp() // a table may lag behind the mark
	}).of(f.Process)
	run.walsender = testbed.CPU(rig.Query[int](f.Rig, `SELECT active_pid FROM pg_replication_slots WHERE slot_name = $1`, "pgcdc_"+f.name))
	check(f.Stop(), "^"+f.name+w.topics, w.want())
	return run
}

func roundName(r *rig.Rig, round int) string { return fmt.Sprint(r.Name, "r", round) }

// alone has some pipelines drain the same WAL, one after another.
func (w backlog) alone(b *testing.B, r *rig.Rig, who string, rounds int) {
	var followers []follower
	for round := range rounds {
		followers = append(followers, follow(r, roundName(r, round)))
	}
	w.write()
	results, last := timings{}, mark(r)
	for _, f := range followers {
		results.add(who, w.drain(f, last))
		f.Run("drop", "--topics", "--yes")
	}
	results.report(b, w.want().records)
}

// compare has every reader drain the same WAL, one after another.
func (w backlog) compare(b *testing.B, r *rig.Rig) {
	var followers []follower
	var connectors []*debezium
	for round := range rounds {
		d := newDebezium(b, r, roundName(r, round), nil)
		d.start()
		d.streaming()
		d.stop()
		followers, connectors = append(followers, follow(r, roundName(r, round))), append(connectors, d)
	}
	first := mark(r.SQL(`SELECT pg_create_logical_replication_slot('plain', 'pgoutput')`, `SET work_mem = '2GB'`))
	w.write()
	results, last, publication := timings{}, mark(r), "pgcdc_"+followers[0].name
	end := rig.Query[string](r, `SELECT pg_current_wal_lsn()::text`)
	for round, d := range connectors {
		results.add("decoding-alone", timed(func() {
			r.SQL(`SELECT count(*) FROM pg_logical_slot_peek_binary_changes('plain', NULL, NULL, 'proto_version', '1', 'publication_names', '` + publication + `')`)
		}))
		results.add("pgcdc", w.drain(followers[round], last))
		results.add("debezium", d.drain(first, last))
		check(r, "^"+d.name+w.topics, w.want())
	}
	results.add("pg_recvlogical", timed(func() {
		output, err := exec.Command(r.Postgres.Bin("pg_recvlogical"), "--dbname", r.RoleURL(), "--slot", "plain", "--start", "--endpos", end,
			"--file", os.DevNull, "--fsync-interval", "0", "--no-loop", "-o", "proto_version=1", "-o", "publication_names="+publication).CombinedOutput()
		require.NoError(b, err, "%s", output)
	}))
	r.SQL(`SELECT pg_drop_replication_slot('plain')`)
	results.report(b, w.want().records)
}

// drain times Debezium from the backlog's first record, so its start costs it nothing.
func (d *debezium) drain(first, last int64) timing {
	arrival, started := arrivals(d.r, d.name), make(chan error)
	go func() { started <- d.Create(d.name, d.settings) }()
	arrival(first)
	run := d.timed(func() { arrival(last) })
	require.NoError(d.r.T, <-started)
	d.stop()
	return run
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
	r := newRig(b)
	pgbenchBacklog(b, r).compare(b, r)
}

// BenchmarkTransactions drains the same WAL in turn with the boundaries of transactions, and without.
func BenchmarkTransactions(b *testing.B) {
	r := newRig(b)
	pgbenchBacklog(b, r).compareSettings(b, r, "transactions", "false", "true")
}

func pgbenchBacklog(b *testing.B, r *rig.Rig) backlog {
	r.Set("snapshot.initial", "false")
	pgbench := func(args ...string) {
		output, err := exec.Command(r.Postgres.Bin("pgbench"), append(args, r.URL())...).CombinedOutput()
		require.NoError(b, err, "%s", output)
	}
	pgbench("-i", "-s", "4")
	r.SQL(`ALTER TABLE pgbench_history REPLICA IDENTITY FULL`)
	return backlog{func() { pgbench("-n", "-M", "prepared", "-c", "4", "-t", "40000") }, `\.public\.pgbench_`, func() tally {
		return tally{4 * rig.Query[int64](r, `SELECT count(*) FROM pgbench_history`), rig.Query[int64](r, `SELECT sum(aid + tid + bid) FROM pgbench_history`)}
	}}
}

func BenchmarkBacklogSize(b *testing.B) {
	for _, rows := range []int{500_000, 5_000_000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			r := newRig(b)
			inserts(r, rows).alone(b, r, "pgcdc", 1)
		})
	}
}

func BenchmarkReplayWindow(b *testing.B) {
	for _, keep := range []string{"1h", "0"} {
		r := newRig(b).Set("replay.keep", keep)
		inserts(r, 1_000_000).alone(b, r, "keep-"+keep, rounds)
	}
}

// Each transaction writes a row to each table, which is the worst case for batching.
// The topics are written to first, since a broker's first write to a log is slow.
func BenchmarkThousandTables(b *testing.B) {
	const tables, first, later = 1000, 100, 1000
	var create, insert strings.Builder
	for t := 1; t <= tables; t++ {
		fmt.Fprintf(&create, `CREATE TABLE t%d (LIKE wide INCLUDING ALL);`, t)
		fmt.Fprintf(&insert, `g := i * %d + %d; INSERT INTO t%[2]d VALUES (%s);`, tables, t, wideValues)
	}
	r := newRig(b).SQL(createWide, create.String(), `CREATE PROCEDURE fill(first int, count int) LANGUAGE plpgsql AS $$
		DECLARE g int; BEGIN FOR i IN first..first + count - 1 LOOP `+insert.String()+` COMMIT; END LOOP; END $$`).Set("exclude", "wide")
	r.Start().SQL(fmt.Sprintf(`CALL fill(0, %d)`, first)).CatchUp()
	last := mark(r.Stop().SQL(fmt.Sprintf(`CALL fill(%d, %d)`, first, later)))
	w := backlog{topics: `\.public\.t\d`, want: func() tally { return series((first + later) * tables) }}
	timings{"pgcdc": {w.drain(follower{r, r.Name}, last)}}.report(b, later*tables)
	r.Allow("drop --topics", r.Name).Run("drop", "--topics", "--yes")
}

// Each row is updated once, so that every large value has to be read from the table.
func BenchmarkUpdates(b *testing.B) {
	const rows = 300_000
	for who, noteBytes := range map[string]int{"plain": 32, "toasted": toastedBytes} {
		r := newRig(b).Set("snapshot.initial", "false").SQL(createWide, storeNotesApart, insertNotes(rows, noteBytes), `VACUUM ANALYZE wide`)
		backlog{func() { r.SQL(update(rows, 1)) }, `\.public\.wide$`, func() tally { return series(rows) }}.alone(b, r, who, rounds)
		timings{who + "-lookups-alone": {timed(func() {
			for first := 1; first <= rows; first += 1000 {
				r.SQL(fmt.Sprintf(`SELECT id, note FROM wide WHERE id IN (SELECT generate_series(%d, %d))`, first, first+999))
			}
		})}}.report(b, rows)
	}
}

// The rows are inserted in the same backlog, and fit pgcdc's cache.
func BenchmarkUpdatesOfRecentRows(b *testing.B) {
	const rows, times = 3000, 100
	r := newRig(b).SQL(createWide, storeNotesApart)
	backlog{func() { r.SQL(insertNotes(rows, toastedBytes), update(rows, times)) }, `\.public\.wide$`, func() tally {
		return tally{(times + 1) * rows, (times + 1) * series(rows).keys}
	}}.alone(b, r, "toasted", rounds)
}

const (
	storeNotesApart = `ALTER TABLE wide ALTER note SET STORAGE EXTERNAL`
	toastedBytes    = 2560
)

func insertNotes(rows, noteBytes int) string {
	return strings.Replace(insertWide("wide", 1, rows), "md5(g::text),", fmt.Sprintf("repeat(md5(g::text), %d),", noteBytes/32), 1)
}

// update goes over the rows some times, a thousand in each transaction.
func update(rows, times int) string {
	return fmt.Sprintf(`DO $$ BEGIN FOR n IN 1..%d LOOP FOR i IN 1..%d BY 1000 LOOP
		UPDATE wide SET quantity = n WHERE id BETWEEN i AND i + 999; COMMIT; END LOOP; END LOOP; END $$`, times, rows)
}

func BenchmarkTwoPipelines(b *testing.B) {
	const rows = 500_000
	r := newRig(b).SQL(createWide, `CREATE TABLE other (LIKE wide INCLUDING ALL)`)
	tables := map[string]string{r.Name + "a": "wide", r.Name + "b": "other"}
	for name, table := range tables {
		follow(r.Set("tables", "mark,"+table), name)
	}
	last := mark(r.SQL(insertWide("wide", 1, rows), insertWide("other", 1, rows)))
	timings{"both": {timed(func() {
		for name, table := range tables {
			r.Set("name", name).Set("tables", "mark,"+table).Launch()
		}
		for name := range tables {
			arrivals(r, name)(last)
		}
	})}}.report(b, 2*rows)
	for name, table := range tables {
		check(r, "^"+name+`\.public\.`+table, series(rows))
	}
}

// BenchmarkEncodings has each encoding drain the same WAL in turn.
func BenchmarkEncodings(b *testing.B) {
	r := newRig(b)
	inserts(r, 1_000_000).compareSettings(b, r, "encoding", "avro", "json", "json-with-schema")
}

func (w backlog) compareSettings(b *testing.B, r *rig.Rig, key string, values ...string) {
	w.compareBy(b, r, values, func(value string) { r.Set(key, value) })
}

// compareBy drains the same WAL in turn, each time after a call of choose.
func (w backlog) compareBy(b *testing.B, r *rig.Rig, values []string, choose func(value string)) {
	values = slices.Repeat(values, rounds)
	var followers []follower
	for i, value := range values {
		choose(value)
		followers = append(followers, follow(r, roundName(r, i)))
	}
	w.write()
	results, last := timings{}, mark(r)
	for i, f := range followers {
		choose(values[i])
		results.add(values[i], w.drain(f, last))
		f.Run("drop", "--topics", "--yes")
	}
	results.report(b, w.want().records)
}

// BenchmarkDistance drains the same WAL in turn through both proxies as they are, and with 20 ms more.
func BenchmarkDistance(b *testing.B) {
	if *roundTrip == 0 {
		b.Skip("it needs the proxies: add ROUND_TRIP=1ns")
	}
	r := newRig(b)
	inserts(r, 1_000_000).compareBy(b, r, []string{"0ms", "20ms"}, func(added string) {
		delay, err := time.ParseDuration(added)
		require.NoError(b, err)
		r.Postgres.Proxy().Delay(delay / 2)
		r.Kafka.Proxy(0).Delay(delay / 2)
	})
	r.Postgres.Proxy().Heal()
	r.Kafka.Proxy(0).Heal()
}

// BenchmarkWalsender has a backlog build up while pgcdc runs, so that none of it is read in ranges.
func BenchmarkWalsender(b *testing.B) {
	for _, distance := range []time.Duration{0, 2 * time.Millisecond, 20 * time.Millisecond} {
		b.Run(distance.String(), func(b *testing.B) { timeWalsender(b, distance) })
	}
}

func timeWalsender(b *testing.B, distance time.Duration) {
	const warmUp, rows = 10_000, 600_000
	r := newRig(b).SQL(createWide)
	if distance > 0 {
		stop, err := testbed.StartLongLink(distance)
		require.NoError(b, err)
		defer stop()
		_, port, _ := strings.Cut(r.Postgres.Addr(), ":")
		r.Set("postgres", r.Through(testbed.FarHost+":"+port))
	}
	arrival := arrivals(r, r.Name)
	r.Start().Sync()
	arrival(mark(r.SQL(insertWide("wide", 1, warmUp))))
	require.NoError(b, r.Process.Signal(syscall.SIGSTOP))
	last := mark(r.SQL(insertWide("wide", warmUp+1, warmUp+rows)))
	walsender := rig.Query[int](r, `SELECT active_pid FROM pg_replication_slots WHERE slot_name = $1`, "pgcdc_"+r.Name)
	before := testbed.CPU(walsender)
	require.NoError(b, r.Process.Signal(syscall.SIGCONT))
	run := timed(func() { arrival(last) }).of(r.Process)
	run.walsender = testbed.CPU(walsender) - before
	check(r.Stop(), "^"+r.Name+`\.public\.wide$`, series(warmUp+rows))
	timings{"pgcdc": {run}}.report(b, rows)
}

// The disk that ranges take on the primary, for ordinary rows and for the backlogs that need the most.
func BenchmarkRangeFiles(b *testing.B) {
	for name, write := range map[string]string{
		"inserts":           insertWide("wide", 1, 1_000_000),
		"one-transaction":   `INSERT INTO t SELECT g, repeat(md5(g::text), 30) FROM generate_series(1, 1500000) g`,
		"compressed-values": `DO $$ BEGIN FOR i IN 1..4000 LOOP INSERT INTO t VALUES (i, repeat('a', 700000)); COMMIT; END LOOP; END $$`,
	} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b).SQL(createWide, `CREATE TABLE t (id int PRIMARY KEY, v text)`).Start().Sync().Stop().SQL(write)
			r.Launch().AwaitLog("reading the backlog in ranges")
			spills := r.Postgres.Dir + "/pg_replslot/" + rig.Query[string](r, `SELECT slot_name FROM pg_replication_slots WHERE temporary`)
			var peak int64
			for rig.Query[bool](r, `SELECT count(*) > 0 FROM pg_replication_slots WHERE temporary`) {
				peak = max(peak, diskUsage(r.Postgres.Dir+"/base/pgsql_tmp")+diskUsage(spills))
				time.Sleep(20 * time.Millisecond)
			}
			r.Kill()
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(megabytes(peak), "MB")
		})
	}
}

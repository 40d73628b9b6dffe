package checks_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
	"pgcdc/internal/test/testbed/audit"
)

type result struct {
	Table, Error                                              string
	Rows, Missing, Extra, Differing, Diverted, Busy, Repaired int
	Columns                                                   map[string]int
	Differences                                               []struct{ Kind string }
}

// verify gives the results by table.
func verify(r *rig.Rig, status int, args ...string) map[string]result {
	r.T.Helper()
	results := map[string]result{}
	for _, one := range report[struct{ Results []result }](r, status, append([]string{"verify"}, args...)...).Results {
		results[one.Table] = one
	}
	return results
}

// firstRecords reads the first records of a table's topic, which has one partition.
func firstRecords(r *rig.Rig, table string, n int) (records []*kgo.Record) {
	consumer, err := kgo.NewClient(kgo.SeedBrokers(r.Kafka.DirectBrokers()...), kgo.ConsumeTopics(r.Name+"."+table), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	require.NoError(r.T, err)
	defer consumer.Close()
	for len(records) < n {
		fetches := consumer.PollRecords(r.T.Context(), n-len(records))
		require.NoError(r.T, fetches.Err())
		records = append(records, fetches.Records()...)
	}
	return records
}

// plant writes old records again, behind the pipeline's back.
func plant(r *rig.Rig, records ...*kgo.Record) {
	var again []*kgo.Record
	for _, old := range records {
		again = append(again, &kgo.Record{Topic: old.Topic, Key: old.Key, Value: old.Value, Headers: old.Headers})
	}
	require.NoError(r.T, client(r).ProduceSync(r.T.Context(), again...).FirstErr())
}

func tombstone(of *kgo.Record) *kgo.Record {
	return &kgo.Record{Topic: of.Topic, Key: of.Key, Headers: []kgo.RecordHeader{{Key: "pgcdc.position", Value: []byte("0/1:0")}}}
}

// folded requires that the independent checker finds a topic equal to its table,
// whatever it thinks of the order of planted records.
func folded(r *rig.Rig, table string, options ...audit.Option) []audit.Event {
	r.T.Helper()
	events := r.Events(table)
	differences, err := audit.Compare(r.T.Context(), r.Conn(), table, events, options...)
	require.NoError(r.T, err)
	require.Empty(r.T, differences, table)
	return events
}

func TestVerifyFindsOneValueInCentsAmongDollars(t *testing.T) {
	t.Parallel()
	rows := rig.Scale(5000, 1_000_000)
	r := rig.New(t).Set("snapshot.workers", "1").SQL(`CREATE TABLE orders (id int PRIMARY KEY, total numeric(12,2), note text)`,
		fmt.Sprintf(`INSERT INTO orders SELECT i, 1999, md5(i::text) FROM generate_series(1, %d) i`, rows)).Start().Sync()
	assert.Equal(t, result{Table: "public.orders", Rows: rows}, verify(r, 0)["public.orders"])

	r.SQL(`UPDATE orders SET total = total / 100 WHERE id = 777`).CatchUp()
	plant(r, firstRecords(r, "public.orders", 777)[776])
	assert.Contains(t, r.Fails(1, "verify"), "0 missing, 0 extra, 1 differing (rows: "+humanize.Comma(int64(rows))+")\n  differing id=777: total\n")
	assert.Equal(t, result{Table: "public.orders", Rows: rows, Repaired: 1}, verify(r, 0, "--repair")["public.orders"])
	assert.Equal(t, rows+3, len(folded(r, "public.orders")), "the update, the planted record and the one repair")
}

func TestVerifyNamesKeysAndColumns(t *testing.T) {
	t.Parallel()
	const rows = 2500 // more keys than one request holds
	r := rig.New(t).SQL(`CREATE TABLE t (id int, "a b" text, n int, v text, secret text, PRIMARY KEY ("a b", id));
		CREATE TABLE log (n int, v text); ALTER TABLE log REPLICA IDENTITY FULL;
		CREATE TABLE big (id int PRIMARY KEY, v text)`)
	_, err := kadm.NewClient(client(r)).CreateTopic(t.Context(), 1, 1, map[string]*string{"max.message.bytes": new("10000")}, r.Name+".public.big")
	require.NoError(t, err)
	r.Configure(`table: {t: {exclude_columns: [secret]}}`).Start().Sync()
	r.SQL(fmt.Sprintf(`INSERT INTO t SELECT i, 'k', 1, 'v', 'hunter2' FROM generate_series(1, %d) i`, rows),
		`UPDATE t SET n = 2, secret = 'hunter3' WHERE id = 1; UPDATE t SET n = 2, v = NULL WHERE id = 2; DELETE FROM t WHERE id = 3`,
		`INSERT INTO log VALUES (1, 'a'), (1, 'a'), (2, 'b')`, `DELETE FROM log WHERE n = 2`, `ALTER TABLE t ADD later int`).Sync()
	r.Run("verify")

	old, logged := firstRecords(r, "public.t", rows), firstRecords(r, "public.log", 4)
	plant(r, old[0], old[1], old[2], tombstone(old[3]), logged[0])
	assert.Equal(t, fmt.Sprintf(`public.big and topic %[1]s.public.big: equal (rows: 0)
public.log and topic %[1]s.public.log: 0 missing, 1 extra, 0 differing (rows: 2)
  extra     n=1, v=a
public.t and topic %[1]s.public.t: 1 missing, 1 extra, 2 differing (rows: 2,499)
  differing a b=k, id=1: n
  differing a b=k, id=2: n, v
  extra     a b=k, id=3
  missing   a b=k, id=4
`, r.Name), r.Fails(1, "verify"))

	tombstones := make([]*kgo.Record, 0, rows)
	for _, record := range old[4:] {
		tombstones = append(tombstones, tombstone(record))
	}
	plant(r, tombstones...)
	found := verify(r, 1, "t")["public.t"]
	assert.Equal(t, rows-3, found.Missing)
	assert.Len(t, found.Differences, 20)
	assert.Equal(t, map[string]int{"n": 2, "v": 1}, found.Columns)

	repaired := verify(r, 0, "--repair")
	assert.Equal(t, rows, repaired["public.t"].Repaired)
	assert.Equal(t, 1, repaired["public.log"].Repaired)
	folded(r, "public.t", audit.Ignore("secret", "later"))
	folded(r, "public.log")

	r.Stop().Await("the slot is free", func() bool {
		return !rig.Query[bool](r, `SELECT active FROM pg_replication_slots WHERE slot_name = $1`, "pgcdc_"+r.Name)
	})
	r.Run("verify")
	r.SQL(`INSERT INTO big VALUES (1, repeat('x', 20000))`)
	assert.Contains(t, r.Fails(1, "verify", "big"), "missing   id=1\n  note: the pipeline is not running, so differences may be lag")
	assert.Contains(t, r.Fails(1, "verify", "--repair"), "is not running")
	assert.Contains(t, r.Fails(1, "verify", "nothing"), "no table matches")

	r.Set("on_oversized", "omit").Start()
	assert.Contains(t, r.Fails(1, "verify", "big"), "differing id=1: v", "an unavailable value")
}

func TestVerifyIsQuietOnEveryKindOfTable(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Set("partitions", "3").SQL(`CREATE TYPE mood AS ENUM ('z', 'a');
		CREATE TABLE kinds (mood mood, day date, at timestamptz, local timestamp, t time, d numeric(8,3), free numeric, m money,
			f real, g float8, b bytea, ok bool, u uuid, j json, c char(3), i interval, ints int[], texts text[], PRIMARY KEY (mood, day));
		INSERT INTO kinds VALUES
			('a', 'infinity', '-infinity', '294276-12-31', '24:00', 'NaN', 'NaN', '90071992547409931.23', 'NaN', '-0', '', true, NULL, 'null', 'a', '1 mon', '[5:6]={1,2}', '{{p},{NULL}}'),
			('a', '0044-03-15 BC', '0044-03-15 BC', now(), '1:02', -0.5, 1.50, -1, 0.1, 'Infinity', '\\x00', false, gen_random_uuid(), '{"a":  1}', '', '1 s', '{}', '{"NULL",NULL}');
		INSERT INTO kinds (mood, day, d) SELECT 'z', current_date + i, 0 FROM generate_series(1, 600) i;
		CREATE TABLE flat (LIKE kinds INCLUDING ALL); INSERT INTO flat SELECT * FROM kinds;
		CREATE TABLE mapped (id int PRIMARY KEY, status text, doc jsonb, secret text);
		INSERT INTO mapped VALUES (1, 'paid', '{"size": 3}', 's'), (2, 'open', '{}', 's'), (3, 'paid', NULL, 's');
		CREATE TABLE bound (id int PRIMARY KEY, n int); INSERT INTO bound VALUES (1, 1), (2, NULL), (3, 3);
		CREATE TABLE boundlog (LIKE bound); ALTER TABLE boundlog REPLICA IDENTITY FULL; INSERT INTO boundlog SELECT * FROM bound;
		CREATE TABLE root (id int PRIMARY KEY) PARTITION BY RANGE (id); CREATE TABLE leaf PARTITION OF root DEFAULT; INSERT INTO root VALUES (1);
		CREATE TABLE migrated (id int PRIMARY KEY, gone int, n int); INSERT INTO migrated VALUES (1, 2, 3);
		CREATE VIEW polled AS SELECT * FROM bound`)
	r.Configure(`
table:
  flat: {format: flat}
  mapped: {exclude_columns: [secret, doc], where: [{column: status, eq: paid}], extract: {size: {column: doc, path: [size], type: int64}}}
  bound: &bound {contract: {on_violation: dead-letter, fields: {n: {type: int64, required: true}}}}
  boundlog: *bound
  polled: {poll: {cursor: n, key: [id], every: 200ms}}
`).Start().Sync()
	r.SQL(`UPDATE mapped SET status = 'void' WHERE id = 3; UPDATE boundlog SET n = NULL WHERE id = 3; DELETE FROM flat WHERE mood = 'z'`,
		`ALTER TABLE migrated DROP gone, ADD c int DEFAULT 7`, `ALTER TABLE migrated RENAME id TO key`, `INSERT INTO bound VALUES (4, 4)`)

	// It has to wait for the pipeline to notice the migration, and then for the copy.
	results := verify(r, 0)
	for table, want := range map[string]result{
		"kinds": {Rows: 602}, "flat": {Rows: 2}, "mapped": {Rows: 1}, "bound": {Rows: 4, Diverted: 1}, "boundlog": {Rows: 3, Diverted: 2},
		"root": {Rows: 1}, "migrated": {Rows: 1}, "polled": {Rows: 3},
	} {
		want.Table = "public." + table
		assert.Equal(t, want, results[want.Table])
	}

	r.SQL(`DELETE FROM bound WHERE id = 1`)
	assert.Contains(t, r.Fails(1, "verify", "polled"), "extra     id=1\n  note: the source is polled")
	r.Run("verify", "polled", "--repair")
}

func TestVerifyPassesUnderPgbench(t *testing.T) {
	t.Parallel()
	accounts := rig.Scale(3000, 100_000)
	r := rig.New(t).Set("partitions", "2")
	pgbench := func(args ...string) *testbed.Process {
		p, err := testbed.StartProcess(r.Postgres.Bin("pgbench"), append(args, r.URL()))
		require.NoError(t, err)
		t.Cleanup(p.Kill)
		return p
	}
	setup := pgbench("--initialize", "--init-steps=dtp")
	status, err := setup.Wait(rig.Patience)
	require.NoError(t, err)
	require.Zero(t, status, setup.Log())
	r.SQL(fmt.Sprintf(`INSERT INTO pgbench_accounts SELECT i, 1, 0 FROM generate_series(1, %d) i;
		INSERT INTO pgbench_tellers SELECT i, 1, 0 FROM generate_series(1, 10) i; INSERT INTO pgbench_branches VALUES (1, 0);
		ALTER TABLE pgbench_history REPLICA IDENTITY FULL`, accounts))
	churn := filepath.Join(t.TempDir(), "churn.sql")
	require.NoError(t, os.WriteFile(churn, []byte(`\set aid random(1, 50)
		DELETE FROM pgbench_accounts WHERE aid = :aid;
		INSERT INTO pgbench_accounts VALUES (:aid % 50 + 1, 1, :aid) ON CONFLICT DO NOTHING;`), 0o600))

	load := pgbench("--no-vacuum", "--client=2", "--time=600", fmt.Sprint("--rate=", rig.Scale(300, 3000)), "--builtin=tpcb-like", "--file="+churn)
	r.Start().Sync()
	first := verify(r, 0)["public.pgbench_history"].Rows
	verify(r, 0)
	assert.Greater(t, verify(r, 0)["public.pgbench_history"].Rows, first, "the writes went on")
	require.False(t, load.Exited(), load.Log())
}

func TestVerifyComparesASinkByMeaning(t *testing.T) {
	t.Parallel()
	r, warehouse := rig.New(t), rig.New(t)
	r.SQL(`CREATE TABLE t (id int PRIMARY KEY, total numeric(8,2), f real, at timestamptz, local timestamp, day date, j json, c char(3), ok bool, u uuid, list int[], more int);
		INSERT INTO t SELECT i, 19.90, 0.1, '2024-03-10 12:00+01', '1970-01-01 00:00:01', '2024-03-10', '{"b": 1,  "a": 2}', 'a', true,
			'00000000-0000-0000-0000-00000000000a', '{1,NULL}' FROM generate_series(1, 5) i;
		CREATE TABLE log (n int); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log VALUES (1), (1)`)
	warehouse.SQL(`CREATE TABLE t (id bigint PRIMARY KEY, total numeric(20,4), f float8, at text, local bigint, day timestamp, j jsonb, c text, ok smallint, u text, list numeric(5,1)[], own int);
		INSERT INTO t SELECT i, 19.9, 0.1::real, '2024-03-10T11:00:00.000000Z', 1000000, '2024-03-10', '{"a":2,"b":1}', 'a', 1,
			'00000000-0000-0000-0000-00000000000a', '{1,NULL}' FROM generate_series(1, 5) i;
		CREATE TABLE loose AS SELECT id::text, total::float8 FROM t;
		CREATE TABLE log (n text); INSERT INTO log VALUES (1), (1)`)
	r.Configure(fmt.Sprintf(`table: {t: {sinks: [{postgres: %[1]q, table: t}, {postgres: %[1]q, table: loose}]}, log: {sinks: [{postgres: %[1]q, table: log}]}}`, warehouse.URL()))
	r.Start().Sync()
	assert.Contains(t, r.Run("verify", "--sink"), "equal (rows: 5)\n  note: the sink has no column more")

	warehouse.SQL(`UPDATE t SET total = 1990, at = '2024-03-10T12:00:00Z' WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT INTO t VALUES (5000000000);
		INSERT INTO loose VALUES ('3', 19.9); INSERT INTO log VALUES (2)`)
	text := r.Fails(1, "verify", "--sink", "--sink-lag", "50ms")
	for _, want := range []string{
		"1 missing, 1 extra, 1 differing (rows: 5)\n  differing id=1: total, at\n  extra     id=5000000000\n  missing   id=2\n",
		"0 missing, 1 extra, 0 differing (rows: 5)\n  extra     id=3\n",
		"0 missing, 1 extra, 0 differing (rows: 2)\n  extra     n=2\n",
	} {
		assert.Contains(t, text, want)
	}
	r.Fails(2, "verify", "--sink", "--repair")
}

package e2e_test

import (
	"crypto/md5"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed/audit"
)

const createToasted = createT + `; ALTER TABLE t ALTER v SET STORAGE EXTERNAL`

// toastLines shortens each large value to its letter.
func toastLines(events []audit.Event) (lines []string) {
	for _, e := range events {
		if v, ok := e.After["v"].(string); ok && len(v) == 9000 && strings.Count(v, v[:1]) == 9000 {
			e.After["v"] = v[:1]
		}
		if e.After != nil && e.Op != "r" {
			lines = append(lines, e.String())
		}
	}
	return lines
}

func TestUnchangedToastValue(t *testing.T) {
	t.Parallel()
	for _, identity := range []string{"DEFAULT", "FULL"} {
		t.Run(identity, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).SQL(createToasted, `ALTER TABLE t REPLICA IDENTITY `+identity).Start().Stop()
			r.SQL(`INSERT INTO t VALUES (1, 1, repeat('a', 9000))`, `UPDATE t SET n = 2`, `UPDATE t SET id = 2`,
				`UPDATE t SET v = repeat('b', 9000)`, `UPDATE t SET n = 3`, `UPDATE t SET v = 'small'`, `DELETE FROM t`)
			require.Equal(t, []string{
				"c v1 id=1 n=1 v=a", "u v1 id=1 n=2 v=a", "c v1 id=2 n=2 v=a", "u v1 id=2 n=2 v=b", "u v1 id=2 n=3 v=b", "u v1 id=2 n=3 v=small",
			}, toastLines(r.Start().Sync().Equal("public.t")))
		})
	}
}

func TestToastValueFromTheTableOrTheTopic(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createToasted, `INSERT INTO t SELECT g, 0, repeat('a', 9000) FROM generate_series(1, 6) g`).Start().Sync().Stop()
	r.SQL(`UPDATE t SET n = 1 WHERE id = 1`,
		`UPDATE t SET n = 1 WHERE id = 2`, `UPDATE t SET v = repeat('b', 9000) WHERE id = 2`,
		`UPDATE t SET n = 1 WHERE id = 3; UPDATE t SET v = repeat('c', 9000) WHERE id = 3`,
		`UPDATE t SET n = 1 WHERE id = 4`, `DELETE FROM t WHERE id = 4`,
		`UPDATE t SET id = 50 WHERE id = 5`, `UPDATE t SET id = 51 WHERE id = 50`,
		`UPDATE t SET n = 2, v = 'x' WHERE id = 2; UPDATE t SET n = 1 WHERE id = 6`)
	require.Equal(t, []string{
		"u v1 id=1 n=1 v=a",
		"u v1 id=2 n=1 v=a", "u v1 id=2 n=1 v=b",
		"u v1 id=3 n=1 v=a", "u v1 id=3 n=1 v=c",
		"u v1 id=4 n=1 v=a",
		"c v1 id=50 n=0 v=a", "c v1 id=51 n=0 v=a",
		"u v1 id=2 n=2 v=x", "u v1 id=6 n=1 v=a",
	}, toastLines(r.Start().Sync().Equal("public.t")))
}

func TestToastOfEveryKind(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(`CREATE TABLE t (k text PRIMARY KEY, n int, j jsonb, b bytea, a int[], m int[], d numeric)`)
	for _, column := range []string{"k", "j", "b", "a", "m", "d"} {
		r.SQL(`ALTER TABLE t ALTER ` + column + ` SET STORAGE EXTERNAL`)
	}
	r.SQL(`INSERT INTO t SELECT repeat('k', 2200), 0, to_jsonb(a), convert_to(a::text, 'UTF8'), a, ARRAY[a, a], repeat('9', 9000)::numeric
		FROM (SELECT ARRAY(SELECT generate_series(1, 2000)) a) s`).Start().Sync()
	events := r.SQL(`UPDATE t SET n = 1`).Sync().SQL(`UPDATE t SET k = k || 'x'`).Sync().Equal("public.t")
	require.Len(t, events, 5)
	for _, e := range events {
		require.Empty(t, append(e.Reread, e.Unavailable...))
	}
}

func TestManyToastValuesInOneTransaction(t *testing.T) {
	t.Parallel()
	rows := rig.Scale(1500, 100_000)
	r := rig.New(t).Set("snapshot.initial", "false")
	r.SQL(createToasted, fmt.Sprintf(`INSERT INTO t SELECT g, 0, repeat(g::text, CASE g / 10 WHEN 100 THEN 700000 ELSE 2500 END) FROM generate_series(1, %d) g`, rows))
	events := r.Start().Sync().SQL(`UPDATE t SET n = 1`).Sync().Equal("public.t")
	require.Len(t, events, rows)
	for _, e := range events {
		require.Empty(t, e.Reread)
	}
}

// Each row has the digest of the document that it should have.
func TestEveryUpdateOfABacklogHasItsDocument(t *testing.T) {
	t.Parallel()
	for name, lock := range map[string]string{"free": `SELECT`, "locked": `BEGIN; LOCK t`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rows, changes := rig.Scale(300, 3000), rig.Scale(1000, 10_000)
			r := rig.New(t).Set("partitions", "2").SQL(createToasted+`; ALTER TABLE t ADD digest text`,
				fmt.Sprintf(`INSERT INTO t SELECT g, 0, v, md5(v) FROM generate_series(1, %d) g, repeat(md5(g::text), 250) v`, rows)).Start().Sync()
			r.Await("the replay window is open", func() bool { return len(r.State().Window) > 0 })
			from := rig.Query[string](r.Stop(), `SELECT pg_current_wal_lsn()::text`)
			r.SQL(`CREATE SCHEMA private; CREATE TABLE private.updates (n int)`, fmt.Sprintf(`DO $$ DECLARE k int; die float; BEGIN PERFORM setseed(0.5); FOR i IN 1..%d LOOP
				k := 1 + floor(random() * %d); die := random();
				IF die < 0.05 THEN DELETE FROM t WHERE id = k; CONTINUE;
				ELSIF die < 0.2 THEN UPDATE t SET n = i, v = repeat(md5(i || 'new'), 250), digest = md5(repeat(md5(i || 'new'), 250)) WHERE id = k;
				ELSE UPDATE t SET n = i WHERE id = k; END IF;
				IF FOUND THEN INSERT INTO private.updates VALUES (i); END IF;
				IF i %% 3 = 0 THEN COMMIT; END IF; END LOOP; END $$`, changes, rows))
			locker := r.Connect()
			_, err := locker.Exec(t.Context(), lock)
			require.NoError(t, err)

			r.Set("cache_dir", t.TempDir()).Start().CatchUp()
			require.NoError(t, locker.Close(t.Context()))
			r.Sync().Run("replay", "--from", from, "--prefix", r.Name+"-again")
			replayed, err := r.Reader().Read(t.Context(), r.Name+"-again.public.t")
			require.NoError(t, err)
			for _, events := range [][]audit.Event{r.Equal("public.t"), replayed} {
				require.Equal(t, rig.Query[int](r, `SELECT count(*) FROM private.updates`), countOps(events, "u"))
				requireDigests(t, events)
			}
		})
	}
}

func requireDigests(t *testing.T, events []audit.Event) {
	for _, e := range events {
		if e.After != nil {
			require.Empty(t, append(e.Reread, e.Unavailable...))
			require.Equal(t, e.After["digest"], fmt.Sprintf("%x", md5.Sum([]byte(e.After["v"].(string)))), "at %s", e.Position)
		}
	}
}

func TestFieldsAndFiltersOfALargeValueAreExact(t *testing.T) {
	t.Parallel()
	doc := func(kind string) string {
		return `jsonb_build_object('kind', '` + kind + `', 'pad', repeat('x', 9000))`
	}
	r := rig.New(t).Configure(`
table:
  derived: {exclude_columns: [doc], extract: {kind: {column: doc, path: [kind], type: string}}}
  hidden: {exclude_columns: [v], where: [{column: v, not_in: [` + strings.Repeat("n", 9000) + `]}]}
  t: {where: [{column: v, not_in: [` + strings.Repeat("n", 9000) + `]}]}`)
	r.SQL(createToasted, `CREATE TABLE hidden (LIKE t INCLUDING ALL); CREATE TABLE derived (id int PRIMARY KEY, n int, doc jsonb); ALTER TABLE derived ALTER doc SET STORAGE EXTERNAL;
		INSERT INTO t VALUES (1, 0, repeat('a', 9000)), (2, 0, repeat('n', 9000)); INSERT INTO hidden TABLE t; INSERT INTO derived VALUES (1, 0, `+doc("old")+`)`).Start().Sync().Stop()
	for _, table := range []string{"t", "hidden"} {
		r.SQL(`UPDATE `+table+` SET n = 1`, `UPDATE `+table+` SET n = 2`, `UPDATE `+table+` SET v = repeat(CASE id WHEN 1 THEN 'n' ELSE 'b' END, 9000)`)
	}
	r.SQL(`UPDATE derived SET n = 1`, `UPDATE derived SET n = 2`, `UPDATE derived SET doc = `+doc("new")).Start().Sync()
	require.Equal(t, []string{"u v1 id=1 n=1 kind=old", "u v1 id=1 n=2 kind=old", "u v1 id=1 n=2 kind=new"}, toastLines(r.Events("public.derived")))
	require.Equal(t, []string{"u v1 id=1 n=1 v=a", "u v1 id=1 n=2 v=a", "u v1 id=2 n=2 v=b"}, toastLines(r.Events("public.t")))
	require.Equal(t, []string{"u v1 id=1 n=1", "u v1 id=1 n=2", "u v1 id=2 n=2"}, toastLines(r.Events("public.hidden")))
}

func TestOnlyARowThatAContractKeptOffIsMarked(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Configure(`table: {t: {contract: {on_violation: dead-letter, fields: {n: {required: true}}}}}`)
	r.SQL(createToasted, `INSERT INTO t SELECT g, 0, repeat('a', 9000) FROM generate_series(1, 2) g`).Start().Sync()
	r.SQL(`UPDATE t SET n = NULL, v = repeat('b', 9000) WHERE id = 2`).Sync().Stop()
	r.SQL(`UPDATE t SET n = 1 WHERE id = 1`, `UPDATE t SET n = 1 WHERE id = 2`, `UPDATE t SET v = repeat('c', 9000) WHERE id = 1`, `UPDATE t SET v = repeat('c', 9000) WHERE id = 2`)
	require.Equal(t, []string{"u v1 id=1 n=1 v=a", "u v1 id=2 n=1 v=c reread:v", "u v1 id=1 n=1 v=c", "u v1 id=2 n=1 v=c"},
		toastLines(r.Start().Sync().Equal("public.t")))
}

// In each case a row has the value a, and an update sets n to 1 beside it before the row is overwritten.
func TestTopicIsBelievedOnlyWhereNoMigrationCanHaveChangedTheValue(t *testing.T) {
	t.Parallel()
	const partitioned = createT + ` PARTITION BY LIST (id); ALTER TABLE t ALTER v SET STORAGE EXTERNAL; CREATE TABLE one PARTITION OF t DEFAULT`
	cases := []struct{ create, before, after, want string }{
		{createToasted, `ALTER TABLE t ALTER n TYPE bigint`, ``, "v=a"},
		{createToasted, `ALTER TABLE t ADD z int DEFAULT 7`, ``, "v=a"},
		{createToasted, `ALTER TABLE t RENAME v TO w; ALTER TABLE t RENAME w TO v`, ``, "v=a"},
		{createToasted, ``, `ALTER TABLE t DROP v; ALTER TABLE t ADD w text`, "v=a"},
		{createToasted, ``, `ALTER TABLE t RENAME v TO w; UPDATE t SET n = 3`, "v=a"},
		{createToasted + `; ALTER TABLE t ADD z text`, ``, `ALTER TABLE t ALTER z TYPE text USING 'z'`, "v=a"},
		{createToasted, ``, `TRUNCATE t`, "v=a"},
		{createToasted, ``, `DROP TABLE t`, "v=a"},
		{createToasted, `ALTER TABLE t ALTER v TYPE text USING $huge`, ``, ""},
		{createToasted + `; ALTER TABLE t ADD w text`, `UPDATE t SET w = $huge; ALTER TABLE t DROP v; ALTER TABLE t RENAME w TO v; ALTER TABLE t ADD w text`, ``, ""},
		{createToasted, `ALTER TABLE t DROP v; ALTER TABLE t ADD v text DEFAULT $huge || random()`, ``, ""},
		{createToasted, `ALTER TABLE t ALTER v TYPE text USING $huge`, `ALTER TABLE t DROP v`, ""},
		{partitioned, `ALTER TABLE t ALTER v TYPE text USING $huge`, `ALTER TABLE t DETACH PARTITION one`, ""},
		{partitioned, `ALTER TABLE t DETACH PARTITION one; UPDATE one SET v = repeat('d', 9000); ALTER TABLE t ATTACH PARTITION one DEFAULT`, ``, ""},
	}
	// A million letters stay out of line however they are compressed.
	expand := strings.NewReplacer("$huge", "repeat('d', 1000000)").Replace
	r := rig.New(t).Set("tables", "*.*")
	in := func(i int, sql string) { r.SQL(fmt.Sprintf(`SET search_path = s%d; %s`, i, expand(sql))) }
	for i, c := range cases {
		in(i, fmt.Sprintf(`CREATE SCHEMA s%d; %s; INSERT INTO t VALUES (1, 0, repeat('a', 9000))`, i, c.create))
	}
	r.Start().Sync().Stop()
	for i, c := range cases {
		for _, sql := range []string{c.before, `UPDATE t SET n = 1`, `UPDATE t SET n = 2, v = 'small'`, c.after} {
			in(i, sql)
		}
	}
	r.Start().Sync()
	for i, c := range cases {
		table := fmt.Sprintf("s%d.t", i)
		updates := slices.DeleteFunc(toastLines(r.Events(table)), func(line string) bool { return !strings.Contains(line, "n=1 ") })
		if c.want == "" {
			require.Empty(t, updates, c)
			if r.Postgres.Version() >= 15 || !strings.Contains(c.before, "ATTACH") { // 14 does not send that update
				r.AwaitMetric(`pgcdc_table_withheld_total{table="` + table + `"}`)
			}
			r.Equal(table)
			continue
		}
		require.Len(t, updates, 1, c)
		require.Contains(t, updates[0], c.want, c)
	}
}

func TestLargeValueDoesNotGetALaterLabel(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(`CREATE TYPE mood AS ENUM ('before'); CREATE TABLE t (id int PRIMARY KEY, n int, v mood[]); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;
		INSERT INTO t VALUES (1, 0, array_fill('before'::mood, ARRAY[1000]))`).Start().Sync().Stop()
	r.SQL(`UPDATE t SET n = 1`, `ALTER TYPE mood RENAME VALUE 'before' TO 'after'`)
	require.Zero(t, countOps(r.Start().Sync().Equal("public.t"), "u"))
}

func TestEveryUpdateOfALockedRowThatAFilterKeptOffIsPublished(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Configure(`table: {t: {where: [{column: n, gt: 0}]}}`)
	r.SQL(createToasted, `INSERT INTO t SELECT g, 0, repeat('a', 9000) FROM generate_series(1, 20) g`).Start().Sync().Stop()
	locker := r.SQL(`UPDATE t SET n = 1`, `UPDATE t SET n = 2`, `UPDATE t SET n = 3`).Connect()
	_, err := locker.Exec(t.Context(), `BEGIN; LOCK t`)
	require.NoError(t, err)
	r.Start().CatchUp()
	require.NoError(t, locker.Close(t.Context()))
	require.Equal(t, 60, countOps(r.Sync().Equal("public.t"), "u"))
}

func TestUpdateOfARowThatAwaitsItsCopyIsLeftToTheCopy(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createToasted+`; ALTER TABLE t ADD digest text`,
		`INSERT INTO t SELECT g, 0, v, md5(v) FROM generate_series(1, 1000) g, repeat(md5(g::text), 100) v`)
	gate := r.HoldCopies()
	awaitHeld(r.Start(), gate)
	r.Kill().SQL(`UPDATE t SET n = 1 WHERE id IN (1, 997, 998, 999)`, `UPDATE t SET id = -id WHERE id = 997`, `UPDATE t SET n = 2 WHERE id = -997`,
		`DELETE FROM t WHERE id = 998`, `BEGIN; SAVEPOINT s; UPDATE t SET n = 3 WHERE id IN (1, 999); COMMIT`)
	gate.Open()
	events := r.Start().Sync().Equal("public.t")
	requireDigests(t, events)
	require.Equal(t, 3, countOps(events, "u"), "two of the row that was copied, and the one that the table still has")
}

func TestLargeValueIsReadFromItsOwnPartition(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Set("snapshot.initial", "false").SQL(createT + ` PARTITION BY RANGE (id); ALTER TABLE t ALTER v SET STORAGE EXTERNAL`)
	for i := range rig.Scale(3, 1000) {
		r.SQL(fmt.Sprintf(`CREATE TABLE t%d PARTITION OF t FOR VALUES FROM (%[1]d) TO (%[1]d + 1); INSERT INTO t VALUES (%[1]d, 0, repeat('a', 9000))`, i))
	}
	r.Start().Sync().Stop().SQL(`UPDATE t SET n = 1 WHERE id = 1`, `UPDATE t SET n = 1 WHERE id = 2`)
	_, err := r.Connect().Exec(t.Context(), `BEGIN; LOCK t0; LOCK ONLY t`)
	require.NoError(t, err)
	r.Start().CatchUp()
	require.Equal(t, []string{"u v1 id=1 n=1 v=a", "u v1 id=2 n=1 v=a"}, toastLines(r.Events("public.t")))
}

func TestLargeValueIsExactWhileItsCommitWaitsForPgcdc(t *testing.T) {
	t.Parallel()
	server := rig.OwnPostgres(t, testbedSettings("synchronous_standby_names", "pgcdc", "synchronous_commit", "local"))
	r := rig.On(t, server, nil).SQL(createToasted, `INSERT INTO t VALUES (1, 0, repeat('a', 9000))`).Start().Sync().Stop().Start()
	r.SQL(`SET LOCAL synchronous_commit = on; UPDATE t SET n = 1`)
	require.Equal(t, []string{"u v1 id=1 n=1 v=a"}, toastLines(r.Sync().Equal("public.t")))
}

func TestToastValueAcrossMigrations(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createToasted, `INSERT INTO t VALUES (1, 0, repeat('a', 9000))`).Start().Sync().Stop()
	r.SQL(`UPDATE t SET n = 1`, `ALTER TABLE t RENAME v TO w; ALTER TABLE t ADD v text`)
	require.Equal(t, []string{"u v1 id=1 n=1 v=a"}, toastLines(r.Start().Sync().Equal("public.t")))

	// A rewrite must not leave the old value in the cache.
	r.SQL(`UPDATE t SET w = repeat('b', 9000)`).Stop()
	r.SQL(`UPDATE t SET w = repeat('c', 9000)`, `ALTER TABLE t ALTER w TYPE text USING repeat('d', 9000), ALTER w SET STORAGE EXTERNAL`, `UPDATE t SET n = 2`)
	for _, e := range r.Start().Sync().Equal("public.t") {
		if e.After["n"] == int64(2) {
			require.Equal(t, strings.Repeat("d", 9000), e.After["w"])
		}
	}
}

// The first update has the catalog looked at, and no poll follows the renaming.
func TestLargeValueDoesNotKeepAnEarlierLabel(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(`CREATE TYPE mood AS ENUM ('before')`, createToasted+`; ALTER TABLE t ADD moods mood[], ALTER moods SET STORAGE EXTERNAL`,
		`INSERT INTO t VALUES (1, 0, repeat('a', 9000), NULL), (2, 0, '', array_fill('before'::mood, ARRAY[1000]))`).Start().Sync().Stop()
	r.Set("watch_every", "1h").Start().SQL(`UPDATE t SET n = 1 WHERE id = 1`).CatchUp()
	r.SQL(`ALTER TYPE mood RENAME VALUE 'before' TO 'after'`, `UPDATE t SET n = 1 WHERE id = 2; DELETE FROM t WHERE id = 2`).CatchUp()
	require.Equal(t, 1, countOps(r.Events("public.t"), "u"))
}

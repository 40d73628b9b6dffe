package e2e_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed/audit"
)

func TestExcludedColumnReachesNothing(t *testing.T) {
	t.Parallel()
	const marker = "4111-marker"
	r := rig.New(t).SQL(`CREATE TABLE t (id int PRIMARY KEY, n int, card text DEFAULT '`+marker+`'); ALTER TABLE t REPLICA IDENTITY FULL`, `INSERT INTO t VALUES (1, 1)`)
	require.Contains(t, r.Configure(`table: {t: {exclude_columns: [crad]}}`).Launch().Exits(1), "never had a column named crad")

	r.Configure(`table: {t: {exclude_columns: [card], contract: {on_violation: dead-letter, fields: {n: {required: true}}}}}`).Start().Sync()
	first := r.Process
	from := r.State().Checkpoint.Next.Commit.String()
	r.SQL(`INSERT INTO t VALUES (2, 2), (3, NULL)`, `UPDATE t SET n = 5 WHERE id = 1`, `ALTER TABLE t RENAME card TO pan`, `UPDATE t SET n = 3 WHERE id = 3`).Sync().Stop()

	// In this backlog the stream cannot tell which of the new names is the card's.
	r.SQL(`ALTER TABLE t RENAME pan TO x; ALTER TABLE t ADD note text; INSERT INTO t VALUES (4, 4, DEFAULT, 'kept')`,
		`ALTER TABLE t RENAME x TO y; ALTER TABLE t ADD z int; INSERT INTO t VALUES (5, 5)`, `ALTER TABLE t DROP z`, `DELETE FROM t WHERE id = 2`)
	events := r.Start().Sync().Equal("public.t", audit.Ignore("y"))
	require.Equal(t, []string{"id", "n", "note"}, events[len(events)-2].Columns) // the last is a tombstone

	// Settings go by name, so under a new one the table waits for its own.
	r.SQL(`ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (6, 6); ALTER TABLE u RENAME TO v`).Sync()
	require.Equal(t, "skipped", r.Table("public.v").Condition())
	require.Empty(t, append(r.Events("public.u"), r.Events("public.v")...))
	r.SQL(`ALTER TABLE v RENAME TO t`).Sync()

	spills := t.TempDir()
	r.Run("replay", "--from", from, "--prefix", r.Name+"again")
	r.Run("replay", "--from", from, "--dir", spills+"/replay")
	r.Run("export", "--dir", spills+"/export")
	for _, topic := range []string{".public.t", ".state", ".schemas", ".dead-letters", "again.public.t", "again.state"} {
		records := r.Records(r.Name + topic)
		require.NotEmpty(t, records, topic)
		for _, record := range records {
			require.NotContains(t, fmt.Sprintf("%s %s %s", record.Key, record.Value, record.Headers), marker, topic)
		}
	}
	require.Contains(t, readAll(t, spills), "kept")
	require.NotContains(t, readAll(t, spills)+first.Log()+r.Process.Log(), marker)
}

func TestListedColumnDoesNotBringItsNamesake(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(`CREATE TABLE t (id int PRIMARY KEY, name text, "NAME" text); INSERT INTO t VALUES (1, 'shown', 'secret')`)
	events := r.Configure(`table: {t: {columns: [ID, name]}}`).Start().Sync().Events("public.t")
	require.Equal(t, []string{"id", "name"}, events[0].Columns)
}

func TestFiltersAndDerivedFields(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(`CREATE TABLE t (id int PRIMARY KEY, status text, total numeric(6, 2), doc jsonb);
		CREATE TABLE whole (LIKE t INCLUDING ALL); ALTER TABLE whole REPLICA IDENTITY FULL;
		INSERT INTO t VALUES (1, 'paid', 10, '{"home": {"city": "Oslo"}, "vip": true}'), (2, 'new', 10, NULL)`)
	const where = `where: [{column: status, in: [paid, shipped]}, {column: total, ge: 10}]`
	r.Configure(`table:
  whole: {` + where + `, columns: [id, status]}
  t:
    ` + where + `
    columns: [id, total]
    extract: {city: {column: doc, path: [home, city], type: string}}
    flatten: {doc: {vip: bool}}
    contract: {fields: {city: {type: string, default: unknown}, region: {type: int64, default: 7}}}`).Start().Sync()
	for _, table := range []string{"t", "whole"} {
		r.SQL(`INSERT INTO `+table+` VALUES (3, 'paid', 20, '{"home": {"city": null}}'), (4, 'paid', 9.99, '{}'), (5, NULL, 20, '{}')`,
			`UPDATE `+table+` SET status = 'void' WHERE id = 3`, `UPDATE `+table+` SET total = 10.01 WHERE id = 4`)
	}
	require.Equal(t, []string{
		"r v1 id=1 total=10.00 city=Oslo doc_vip=true region=7",
		"c v1 id=3 total=20.00 city=NULL doc_vip=NULL region=7",
		"d v1 id=3 total=NULL city=NULL doc_vip=NULL region=NULL", "tombstone id=3",
		"u v1 id=4 total=10.01 city=unknown doc_vip=NULL region=7",
	}, r.Sync().Lines("public.t"))
	require.Equal(t, []string{"c v1 id=3 status=paid", "d v1 id=3 status=paid", "tombstone id=3", "c v1 id=4 status=paid"}, r.Lines("public.whole"))
	require.Equal(t, 0, rig.Query[int](r, `SELECT count(*) FROM pg_publication_rel r WHERE to_jsonb(r) ->> 'prqual' IS NOT NULL`))

	// Other settings are a new version, and are reconciled.
	r.Stop().Configure(`table: {t: {where: [{column: status, ne: paid}]}, whole: {format: flat}}`).Start().Sync()
	r.Equal("public.t", audit.Where("status <> 'paid'"))
	require.Len(t, r.Table("public.t").Topics(), 1)
	r.SQL(`DELETE FROM whole WHERE id = 5`).Sync().Equal("public.whole")
	require.Subset(t, r.Lines("public.whole.v2"), []string{"row v2 id=5 status=NULL total=20.00 doc={}", "tombstone id=5"})
}

func TestContractViolations(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(`CREATE TABLE t (id int PRIMARY KEY, n int, doc json)`)
	configure := func(policy string) *rig.Rig {
		return r.Configure(`table: {t: {extract: {age: {column: doc, path: [age], type: int64}},
  contract: {on_violation: ` + policy + `, fields: {n: {type: float64, required: true}}}}}`)
	}
	configure("stop").Start().SQL(`INSERT INTO t VALUES (1, 1, '{"age": 3}'), (2, NULL, '{"age": "old"}'), (3, 3, NULL)`)
	log := r.Exits(1)
	require.Contains(t, log, "the row with key (2) breaks its contract")
	require.Regexp(t, `field "age": .*; field "n": `, log)
	// Kafka makes a commit visible a moment after it has answered, so pgcdc may exit first.
	r.Await("the rows before it are published", func() bool { return len(r.Records(r.Name+".public.t")) > 0 })
	require.Len(t, r.Records(r.Name+".public.t"), 1)

	configure("dead-letter").Start().Sync()
	require.Equal(t, []string{`c v1 id=1 n=1 doc="{\"age\": 3}" age=3`, "c v2 id=3 n=3 doc=NULL age=NULL"}, r.Lines("public.t"))
	letters := r.Records(r.Name + ".dead-letters")
	require.Len(t, letters, 1)
	var letter struct {
		Position     string
		Key, Reasons []string
		Row          map[string]any
	}
	require.NoError(t, json.Unmarshal(letters[0].Value, &letter))
	require.Equal(t, []string{"2"}, letter.Key)
	require.Len(t, letter.Reasons, 2)
	require.Equal(t, `{"age": "old"}`, letter.Row["doc"])
	require.Regexp(t, `:1$`, letter.Position)

	r.Stop()
	configure("log").Start().Run("dead-letters", "retry")
	r.AwaitLog("a row breaks its contract").Sync().Equal("public.t")

	// What the schema alone shows is found once, as a breaking change.
	violations := `pgcdc_table_violations_total{table="public.t"}`
	r.SQL(`DELETE FROM t WHERE id = 2`, `ALTER TABLE t DROP n; INSERT INTO t VALUES (4), (5)`).Sync().Equal("public.t")
	require.Contains(t, r.Table("public.t").Alarm, `contract: field "n"`)
	require.Equal(t, 1.0, r.Metric(violations))
}

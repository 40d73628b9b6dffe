package checks_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"pgcdc/internal/test/rig"
)

func TestCheckNamesEveryTableAndSettingAtOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `
		CREATE TABLE keyless (n int); CREATE TABLE named (n int);
		CREATE TABLE twin (id int PRIMARY KEY); CREATE TABLE "Twin" (id int PRIMARY KEY);
		CREATE TABLE root (id int PRIMARY KEY) PARTITION BY HASH (id);
		CREATE TABLE leaf PARTITION OF root FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE VIEW plain AS SELECT * FROM t; CREATE VIEW polled AS SELECT * FROM t;
		CREATE TABLE filtered (id int PRIMARY KEY, n int);
		CREATE TABLE guarded (id int PRIMARY KEY); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
		CREATE TABLE large (id int PRIMARY KEY, v text); ALTER TABLE large ALTER v SET STORAGE EXTERNAL;
		INSERT INTO large VALUES (1, repeat('x', 9000))`, `VACUUM large`)
	r.Admin(`CREATE TABLE others (id int PRIMARY KEY)`)
	r.Set("tables", "public.*,named,twin,leaf,plain,absent,nowhere.*").Set("exclude", "misspelt").Configure(`
table:
  t: {exclude_columns: [secret]}
  tt: {exclude_columns: [v]}
  filtered: {where: [{column: n, eq: many}]}
  polled: {poll: {cursor: changed, key: [id]}}
`)
	found := findings(r, 1)
	expect(t, found,
		"warning unsafe: table public.keyless has no replica identity…=> ALTER TABLE public.keyless REPLICA IDENTITY FULL;",
		"error unsafe: table public.named has no replica identity",
		`error pattern: public.twin is ambiguous…"public"."Twin"`,
		"error pattern: table public.leaf is a partition",
		"error pattern: public.plain is a view…poll",
		"error pattern: table public.absent does not exist",
		"warning pattern: nowhere.* in the setting tables matches no table",
		"warning pattern: public.misspelt in the setting exclude matches no table",
		"error pattern: the entry public.tt under table matches no selected table",
		"error misconfigured: …public.t do not fit…never had a column named secret",
		"error misconfigured: …public.filtered do not fit…where on n",
		"error misconfigured: …public.polled do not fit…no column named changed",
		"error unreadable: table public.guarded has row-level security…BYPASSRLS",
		"error unreadable: table public.others cannot be read…GRANT SELECT",
		"error unpublished: table public.others can be published only by its owner",
	)

	log := r.Launch().Exits(1)
	for _, f := range found {
		assert.Equal(t, f.Severity == "error", strings.Contains(log, f.Cause), "run gives all errors: %s", f)
	}
	assert.Zero(t, rig.Query[int](r, `SELECT (SELECT count(*) FROM pg_publication) + (SELECT count(*) FROM pg_replication_slots WHERE database = current_database())`))
	assert.False(t, r.State().Exists())
}

func TestCapturedTablesDoNotKeepTheOthersFromRestarting(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `
		CREATE TABLE dropped (id int PRIMARY KEY, secret text); CREATE TABLE loose (id int PRIMARY KEY);
		CREATE TABLE retyped (id int PRIMARY KEY, n int); CREATE TABLE backfilled (id int PRIMARY KEY);
		INSERT INTO backfilled VALUES (1)`)
	r.Set("tables", "t,dropped,loose,retyped,backfilled").Set("recopy", "manual").Configure(`table: {dropped: {exclude_columns: [secret]}}`)
	assert.Empty(t, findings(r, 0), "before the first start")
	assert.Contains(t, r.Run("check"), "warning: max_slot_wal_keep_size is unlimited")
	r.Start().Sync().AwaitLog("max_slot_wal_keep_size is unlimited")
	assert.Empty(t, findings(r, 0), "while it runs")

	r.SQL(`DROP TABLE dropped; ALTER TABLE loose DROP CONSTRAINT loose_pkey; ALTER TABLE retyped ALTER n TYPE text; ALTER TABLE backfilled ADD c int DEFAULT 7`)
	r.Sync().Stop()
	expect(t, findings(r, 1),
		"error pattern: table public.dropped does not exist",
		"warning pattern: the entry public.dropped",
		"error unsafe: table public.loose has no replica identity",
		"error blocked: table public.loose is blocked",
		"error alarm: table public.retyped…pgcdc schema accept public.retyped",
		"warning stale: table public.backfilled…pgcdc snapshot public.backfilled",
	)
	r.SQL(`INSERT INTO t VALUES (1, 2, 'a')`).Start().CatchUp()
	assert.Len(t, r.Equal("public.t"), 1)
	r.Stop()

	r.Configure(`table: {t: {exclude_columns: [w]}}`)
	assert.Contains(t, r.Launch().Exits(1), "never had a column named w")
}

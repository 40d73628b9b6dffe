package checks_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
	"pgcdc/internal/test/testbed/audit"
)

// rowsOf gives each row that a topic folds to, without its op and version. The checker
// cannot judge money, since it reads the table under the locale C.
func rowsOf(events []audit.Event) (rows []string) {
	last := map[string]audit.Event{}
	for _, e := range events {
		last[string(e.RawKey)] = e
	}
	for _, e := range last {
		if !e.Tombstone {
			rows = append(rows, strings.SplitN(e.String(), " ", 3)[2])
		}
	}
	return rows
}

func TestMoneyHasTheDecimalsOfTheDatabasesCurrency(t *testing.T) {
	t.Parallel()
	server := rig.OwnPostgres(t, testbed.PostgresOptions{})
	require.NoError(t, server.RestartWithLocales("ja_JP", "ar_KW", "de_DE"))
	// Money is a count of the smallest unit, which is a cent in the test's own session.
	const units = `SET LOCAL lc_monetary = 'C';`
	for locale, c := range map[string]struct {
		least          string
		copied, stream []string
	}{
		"ja_JP": {"1234", []string{`m=1234 a=[1234,NULL,-123456]`}, []string{`m=123456 a=NULL exact:a={{5},{-5}}`}},
		"ar_KW": {"1.234", []string{`m=1.234 a=[1.234,NULL,-123.456]`}, []string{`m=123.456 a=NULL exact:a={{0.005},{-0.005}}`}},
		"de_DE": {"12.34", []string{`m=12.34 a=[$12.34,NULL,"-$1,234.56"]`}, []string{`m=1234.56 a=NULL exact:a={{$0.05},{-$0.05}}`}},
	} {
		t.Run(locale, func(t *testing.T) {
			t.Parallel()
			r := rig.On(t, server, nil).SQL(`
				CREATE TABLE t (m money PRIMARY KEY, a money[]); INSERT INTO t VALUES (12.34, '{12.34,NULL,-1234.56}');
				CREATE TABLE large (m money PRIMARY KEY, n int, v text); ALTER TABLE large ALTER v SET STORAGE EXTERNAL;
				INSERT INTO large VALUES (12.34, 0, repeat('v', 9000));
				CREATE TABLE dear (id int PRIMARY KEY, m money); INSERT INTO dear VALUES (1, 12.33), (2, 12.34)`)
			r.Configure(`table: {dear: {where: [{column: m, ge: "` + c.least + `"}]}}`)

			// This leaves the state and the topics of a release that knew only the locale C.
			r.Start().Sync().Stop()
			r.Admin(`ALTER DATABASE ` + r.Name + ` SET lc_monetary = '` + locale + `.UTF-8'`).Start().Sync()
			assert.ElementsMatch(t, c.copied, rowsOf(r.Events("public.t")))
			assert.Equal(t, []string{"id=2 m=" + c.least}, rowsOf(r.Events("public.dear")))
			if locale == "de_DE" {
				assert.Len(t, r.Events("public.t"), 1)
				assert.Len(t, r.Table("public.t").History, 1)
			}

			from := rig.Query[string](r.Stop().Start(), `SELECT pg_current_wal_lsn()::text`)
			r.SQL(units + `INSERT INTO t VALUES (1234.56, '{{0.05},{-0.05}}'); UPDATE large SET n = 1`).Sync()
			assert.ElementsMatch(t, append(c.copied, c.stream...), rowsOf(r.Events("public.t")))
			assert.Equal(t, []string{"m=" + c.least + " n=1 v=" + strings.Repeat("v", 9000)}, rowsOf(r.Events("public.large")))
			r.Run("verify")

			r.Run("replay", "--from", from, "--prefix", r.Name+"redo", "t")
			replayed, err := r.Reader().Read(t.Context(), r.Name+"redo.public.t")
			require.NoError(t, err)
			assert.Equal(t, c.stream, rowsOf(replayed))
		})
	}
}

func TestChildrenMustBeSelectedOrExcluded(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Set("tables", "public.t").SQL(createT, `CREATE TABLE child (PRIMARY KEY (id)) INHERITS (t)`)
	const missed = "table public.t is inherited by table public.child"
	expect(t, findings(r, 1), "error inherited: "+missed+"…tables…exclude")
	assert.Contains(t, r.Launch().Exits(1), missed)
	expect(t, findings(r, 0, "--exclude", "public.child"))

	r.Set("tables", "public.t,public.child").Start().Sync()
	r.SQL(`CREATE TABLE late () INHERITS (t); INSERT INTO t VALUES (1)`).Sync()
	assert.Contains(t, r.Fails(1, "status"), "inherited by table public.late")
	r.Stop().Start().Stop().Set("exclude", "public.late").Start().Sync().Equal("public.t")
	r.Run("status")
}

// Plain tables stand in for the extensions' catalogs, with the columns that pgcdc reads.
func TestHypertablesAndDistributedTablesAreRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `CREATE TABLE metrics (id int PRIMARY KEY); CREATE TABLE sharded (id int PRIMARY KEY)`).Admin(`
		CREATE SCHEMA _timescaledb_catalog; GRANT USAGE ON SCHEMA _timescaledb_catalog TO PUBLIC;
		CREATE TABLE _timescaledb_catalog.hypertable AS SELECT 'public'::name AS schema_name, 'metrics'::name AS table_name;
		CREATE TABLE _timescaledb_catalog.chunk_1 () INHERITS (metrics);
		SET allow_system_table_mods = on;
		CREATE TABLE pg_catalog.pg_dist_partition AS SELECT 'sharded'::regclass AS logicalrelid;
		GRANT SELECT ON _timescaledb_catalog.hypertable, pg_dist_partition TO PUBLIC`)
	const hypertable, distributed = " unsafe: table public.metrics is a TimescaleDB hypertable", " unsafe: table public.sharded is a distributed table of Citus"
	expect(t, findings(r, 0), "warning"+hypertable, "warning"+distributed)
	expect(t, findings(r, 1, "--tables", "metrics,sharded"), "error"+hypertable, "error"+distributed)
	r.Start().Sync()
	assert.Equal(t, "skipped", r.Table("public.metrics").Condition())
	assert.Equal(t, "skipped", r.Table("public.sharded").Condition())
	r.Equal("public.t")
	r.Configure(`table: {metrics: {poll: {cursor: id, key: [id]}}}`)
	expect(t, findings(r, 1, "--exclude", "sharded"), "error"+hypertable)
}

func TestAColumnGeneratedInOnePartitionBlocksItsTable(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	if r.Postgres.Version() >= 16 {
		t.Skip("Postgres refuses such a partition")
	}
	r.SQL(`
		CREATE TABLE t (id int PRIMARY KEY, g int) PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); INSERT INTO t VALUES (1, 5)`).Start().Sync()
	r.SQL(`
		CREATE TABLE high (id int PRIMARY KEY, g int GENERATED ALWAYS AS (id * 2) STORED);
		ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20); INSERT INTO high VALUES (11)`).Sync()
	const cause = `table public.high generates the column "g"`
	assert.Len(t, r.Table("public.t").History, 1)
	require.Contains(t, r.Fails(1, "status"), cause)
	assert.Contains(t, r.Fails(1, "check"), cause)
	assert.Contains(t, r.Fails(1, "verify", "--repair"), cause)

	r.SQL(`
		ALTER TABLE t DETACH PARTITION high; ALTER TABLE high ALTER g DROP EXPRESSION;
		ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)`).Sync().Equal("public.t")
}

func TestAnUnpublishedGeneratedColumnIsNamed(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `INSERT INTO t VALUES (1, 1, 'a')`).Start().Sync()
	kind, compared := "STORED", r.Table("public.t").Compared
	if r.Postgres.Version() >= 18 {
		kind = "VIRTUAL"
	}
	r.SQL(`ALTER TABLE t ADD g int GENERATED ALWAYS AS (n * 2) ` + kind).Sync()
	assert.Len(t, r.Events("public.t"), 1)
	assert.Len(t, r.Table("public.t").History, 1)
	assert.Equal(t, compared, r.Table("public.t").Compared, "the table was read")
	for _, command := range []string{"check", "status", "verify"} {
		assert.Contains(t, r.Run(command), `table public.t has the generated column "g", which is not published`, command)
	}
}

func TestCheckTriesTheCacheFolder(t *testing.T) {
	t.Parallel()
	r, dir := rig.New(t).SQL(createT), t.TempDir()
	expect(t, findings(r.Set("cache_dir", filepath.Join(dir, "not", "yet")), 0))
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)

	// Permissions would not stop root.
	require.NoError(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
	expect(t, findings(r.Set("cache_dir", filepath.Join(dir, "file", "cache")), 0), "warning cache: cache_dir…not a directory…another machine")
}

package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
)

const createOther = `CREATE TABLE other (id serial PRIMARY KEY)`

// requireOtherGoesOn writes a row to the table other, and waits until that is published.
func requireOtherGoesOn(r *rig.Rig) {
	r.T.Helper()
	id := rig.Query[int](r, `INSERT INTO other DEFAULT VALUES RETURNING id`)
	r.AwaitRunning("the other table has its row", func() bool { return len(r.Events("public.other")) >= id })
}

// awaitWait waits until status and the metrics say what the table t is waiting for.
func awaitWait(r *rig.Rig, what string) {
	r.T.Helper()
	r.AwaitMetric(`pgcdc_table_waiting{table="public.t",for="` + what + `"}`)
	r.AwaitRunning("status says so too", func() bool { return strings.Contains(r.Try("status").Out, "waits for "+what) })
}

// blockedCache gives the rig a cache_dir in which nothing can be made, until unblock is called.
func blockedCache(r *rig.Rig) (unblock func()) {
	dir := filepath.Join(r.T.TempDir(), "cache")
	require.NoError(r.T, os.WriteFile(dir, nil, 0o600))
	r.Set("cache_dir", dir)
	return func() { require.NoError(r.T, os.Remove(dir)) }
}

func TestRowsWaitForTheRegistryOnDiskAndThroughACrash(t *testing.T) {
	t.Parallel()
	const rows, inMemory = 240, `pgcdc_parked_bytes{in="memory"}`
	registry := startRegistry(t)
	r := rig.New(t).Set("registry", registry.url).SQL(createT, createOther).Start().Sync()
	registry.fault.Store("fail for t")
	r.SQL(`INSERT INTO t VALUES (0)`, `ALTER TABLE t ADD z int`,
		fmt.Sprintf(`INSERT INTO t SELECT g, 0, repeat(md5(g::text), 3000) FROM generate_series(1, %d) g`, rows))
	requireOtherGoesOn(r)
	awaitWait(r, "the schema registry")
	r.AwaitMetric(`pgcdc_table_lag_seconds{table="public.t"}`)
	r.AwaitMetric(`pgcdc_parked_bytes{in="disk"}`)
	require.LessOrEqual(t, r.Metric(inMemory), float64(16<<20))

	// With no disk, the stream stops where the budget ends.
	unblock := blockedCache(r.Kill())
	r.Launch().AwaitLog("the stream is slowed").AwaitMetric("pgcdc_stream_slowed")
	r.AwaitRunning("status says so", func() bool { return strings.Contains(r.Try("status").Out, "the stream is slowed") })
	unblock()
	requireOtherGoesOn(r)

	registry.fault.Store("")
	require.Equal(t, rows+1, countOps(r.Sync().Equal("public.t"), "c"))
	require.Len(t, r.Equal("public.other"), 2)
}

// The keys outgrow memory, and TMPDIR is of no use for them.
func TestTruncateWaitsAlone(t *testing.T) {
	t.Parallel()
	const rows = 7000
	r := rig.New(t).SQL(`CREATE TABLE t (id text PRIMARY KEY)`, createOther, fmt.Sprintf(`INSERT INTO t SELECT lpad(g::text, 2000, '0') FROM generate_series(1, %d) g`, rows))
	unblock := blockedCache(r.Start().Sync().Stop())
	r.Variables = []string{"TMPDIR=/absent"}
	require.Contains(t, r.Try("check").Out, "cannot be written to")
	r.SQL(`TRUNCATE t; INSERT INTO t VALUES (lpad('1', 2000, '0'))`).Start()
	awaitWait(r, "the deletes of a TRUNCATE")
	require.Contains(t, r.AwaitLog("set cache_dir").Process.Log(), "cannot be written to")
	requireOtherGoesOn(r)
	unblock()
	require.Equal(t, rows, countOps(r.Sync().Equal("public.t"), "d"))
}

func TestKeylessSnapshotHoldsUpOnlyItsOwnRows(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Set("snapshot.rate", "4").Set("snapshot.workers", "1").SQL(`CREATE TABLE t (id int, n int, v text); ALTER TABLE t REPLICA IDENTITY FULL`, fill("t", 5000), createOther).Start()
	r.AwaitRunning("the snapshot has begun", func() bool { return len(r.Events("public.t")) > 0 })
	r.CatchUp() // it holds no position back by itself
	requireOtherGoesOn(r.SQL(`INSERT INTO t VALUES (0)`))
	require.Zero(t, countOps(r.Events("public.t"), "c"))
	awaitWait(r, "its snapshot")
	r.SQL(`CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1)`).AwaitMetric(`pgcdc_table_waiting{table="public.late",for="a worker"}`)
	require.Equal(t, 1, countOps(r.Kill().Set("snapshot.rate", "0").Start().Sync().Equal("public.t"), "c"))
}

func TestOpenTransactionHoldsUpOnlyItsTablesCopy(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Set("snapshot.workers", "1").SQL(createT, fill("t", 3), `CREATE TABLE u (LIKE t INCLUDING ALL)`, fill("u", 3)).Start().Sync()
	writer := r.Connect()
	_, err := writer.Exec(t.Context(), `BEGIN; INSERT INTO t VALUES (4)`)
	require.NoError(t, err)
	r.Background("snapshot", "t")
	awaitWait(r, "open transactions that write to the table")
	r.Run("snapshot", "u")
	require.Len(t, r.Events("public.u"), 6)
	_, err = writer.Exec(t.Context(), `COMMIT`)
	require.NoError(t, err)
	r.Sync().Equal("public.t")
	require.NotContains(t, r.Run("status"), "waits for")
}

const createParted = createT + ` PARTITION BY RANGE (id); CREATE TABLE low PARTITION OF t FOR VALUES FROM (MINVALUE) TO (1);
	CREATE TABLE high PARTITION OF t FOR VALUES FROM (1) TO (MAXVALUE)`

func TestPartitionThatIsTruncatedAllTheTimeGetsItsDeletes(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createParted, fill("t", 2000), `INSERT INTO t VALUES (-1)`).Start().Sync()
	stop := repeat(r, 5*time.Millisecond, func() string { return `TRUNCATE low` })
	r.AwaitRunning("the delete has come", func() bool { return countOps(r.Events("public.t"), "d") > 0 })
	stop()
	r.Sync().Equal("public.t")
}

func TestDroppedPartitionTakesNoLookupOfKeys(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createParted, fill("t", rig.Scale(2000, 700_000))).Start().Sync().SQL(`DROP TABLE low`).Sync().Stop()
	require.NoError(t, r.Conn().Close(t.Context()))
	r.AwaitSQL("the reads are counted", `SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database()`)
	require.Contains(t, r.Process.Log(), "a partition was detached or dropped")
	require.Zero(t, rig.Query[int](r, `SELECT idx_scan FROM pg_stat_user_tables WHERE relname = 'high'`))
}

// Postgres 14 goes on passing such a table over on every connection that has seen the write.
func TestTableThatWasWrittenToIsStreamedOnceItIsAttached(t *testing.T) {
	t.Parallel()
	registry := startRegistry(t)
	r := rig.New(t).Set("registry", registry.url).SQL(createT, `CREATE TABLE root (id int PRIMARY KEY) PARTITION BY LIST (id);
		CREATE SCHEMA private; CREATE TABLE private.rest (id int PRIMARY KEY)`).Start().Sync()
	registry.fault.Store("fail for t") // so a new connection would start before the write
	awaitWait(r.SQL(`ALTER TABLE t ADD z int`, `INSERT INTO t VALUES (0)`), "the schema registry")
	r.SQL(`INSERT INTO private.rest VALUES (1)`, `ALTER TABLE root ATTACH PARTITION private.rest DEFAULT`)
	r.AwaitRunning("the partition is known", func() bool { return len(r.Table("public.root").Leaves) == 1 })
	r.Kill().Launch().SQL(`INSERT INTO root VALUES (2)`)
	registry.fault.Store("")
	r.Sync().SQL(`INSERT INTO root VALUES (3)`).Sync().Equal("public.root")
}

// The whole backlog arrives before the catalog has said whose the new partition is.
func TestRowsOfANewPartitionKeepTheirOrder(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT+` PARTITION BY LIST (id); CREATE TABLE one PARTITION OF t FOR VALUES IN (1)`, createOther).Start().Sync().Stop()
	r.SQL(`CREATE TABLE two PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (2)`, `INSERT INTO other DEFAULT VALUES`,
		`UPDATE t SET id = 1; TRUNCATE one, two; INSERT INTO t VALUES (1, 1)`)
	require.Equal(t, []string{"c v1 id=2 n=NULL v=NULL", "c v1 id=1 n=NULL v=NULL", "c v1 id=1 n=1 v=NULL"}, toastLines(r.Start().Sync().Equal("public.t")))
	require.Len(t, r.Equal("public.other"), 1)
}

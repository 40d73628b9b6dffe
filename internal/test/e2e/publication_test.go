package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

func TestPublicationThatLeftChangesOutForAWhile(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, fill("t", 10)).Start().Sync().Stop()
	r.Admin(`ALTER PUBLICATION pgcdc_`+r.Name+` SET (publish = 'insert')`).SQL(`UPDATE t SET n = 0`, `DELETE FROM t WHERE id = 1`)
	r.Admin(`ALTER PUBLICATION pgcdc_` + r.Name + ` SET (publish = 'insert, update, delete, truncate')`)
	r.Start().Sync().Equal("public.t")
}

func TestFilterOnAPartitionIsRefused(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Set("publication", "own").Set("tables", "t")
	if r.Postgres.Version() < 15 {
		t.Skip("publications have row filters from Postgres 15 on")
	}
	r.SQL(`CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id)`, `CREATE TABLE leaf PARTITION OF t DEFAULT`,
		`CREATE PUBLICATION own FOR TABLE t, leaf WHERE (id > 5)`)
	require.Contains(t, r.Fails(1, "check"), "public.leaf has a row filter")
}

// Servers before 14.18, 15.13, 16.9 and 17.5 would leave the last row out.
func TestTablePublishedDuringAWrite(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `ALTER TABLE t REPLICA IDENTITY NOTHING`, `CREATE TABLE other (id int PRIMARY KEY)`).Start().Sync().Stop()
	writer, err := r.SQL(`ALTER TABLE t REPLICA IDENTITY DEFAULT`).Connect().Begin(t.Context())
	require.NoError(t, err)
	_, err = writer.Exec(t.Context(), `INSERT INTO t VALUES (1)`)
	require.NoError(t, err)
	r.Start().CatchUp()
	require.NoError(t, writer.Commit(t.Context()))
	r.Sync().SQL(`INSERT INTO t VALUES (2)`).Sync().Equal("public.t")
}

func TestFirstStartWaitsForOpenTransactions(t *testing.T) {
	t.Parallel()
	r := rig.On(t, rig.OwnPostgres(t, testbed.PostgresOptions{}), nil).SQL(createT)
	writer, err := r.Connect().Begin(t.Context())
	require.NoError(t, err)
	_, err = writer.Exec(t.Context(), `SELECT txid_current()`)
	require.NoError(t, err)
	r.Launch().AwaitSQL("it has waited past the lock_timeout of other connections", `SELECT count(*) > 0 FROM pg_locks JOIN pg_stat_activity USING (pid)
		WHERE backend_type = 'walsender' AND waitstart < clock_timestamp() - interval '2 s'`)
	require.NoError(t, writer.Commit(t.Context()))
	require.NotContains(t, r.AwaitReady().Process.Log(), "waiting to recover")
}

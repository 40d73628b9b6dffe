package operation_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
)

func TestOnlyTablesOfTheFirstStartAreSkipped(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Set("snapshot.initial", "false").Set("tables", "public.t").SQL(createT, `INSERT INTO t VALUES (1)`,
		`CREATE TABLE old (id int PRIMARY KEY); INSERT INTO old VALUES (1)`, `CREATE TABLE remade (id int PRIMARY KEY)`)
	dropped := rig.Query[uint32](r, `SELECT 'remade'::regclass::oid`)
	r.Start().Sync().Stop()

	r.SQL(`CREATE TABLE later (id int PRIMARY KEY); INSERT INTO later VALUES (1)`,
		`DROP TABLE remade; CREATE TABLE remade (id int PRIMARY KEY); INSERT INTO remade VALUES (1)`)
	r.Set("tables", "public.*").Start().Sync()
	r.Equal("public.later")
	r.Equal("public.remade")
	require.Empty(t, r.Events("public.t"))
	require.Empty(t, r.Events("public.old"))
	require.Contains(t, r.Process.Log(), "pgcdc snapshot public.old")
	require.False(t, r.State().Source.FirstTables.Has(dropped), "its OID may be used again")
}

func TestTableIsWatchedAfterACancelledWatermark(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `INSERT INTO t VALUES (1)`)
	// This comes before the start, since a prepared statement would keep the built-in function.
	r.Admin(`UPDATE pg_proc SET proname = 'set_aside' WHERE proname = 'pg_logical_emit_message';
		CREATE FUNCTION pg_catalog.pg_logical_emit_message(boolean, text, text) RETURNS pg_lsn LANGUAGE plpgsql AS $$
		BEGIN
			IF to_regclass('public.cancelling') IS NOT NULL THEN RAISE query_canceled; END IF;
			RETURN set_aside($1, $2, $3);
		END $$`)
	r.Start().Sync().SQL(`CREATE VIEW cancelling AS SELECT`, `ALTER TABLE t ALTER n TYPE int USING 7`).AwaitLog("write a watermark")
	r.SQL(`DROP VIEW cancelling`).Sync().Equal("public.t")
	require.Zero(t, r.Metric(recoveries))
}

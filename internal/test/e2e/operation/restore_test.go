package operation_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// whileDown does something to the data of the rig's server.
func whileDown(r *rig.Rig, work func() error) {
	r.T.Helper()
	require.NoError(r.T, r.Postgres.Shutdown("fast"))
	require.NoError(r.T, work())
	require.NoError(r.T, r.Postgres.Start())
}

// skipWAL moves the end of the WAL on, with nothing for the stream to show.
func skipWAL(r *rig.Rig, segments int) {
	for range segments {
		r.Admin(`SELECT pg_logical_emit_message(false, 'test', '')`).Admin(`SELECT pg_switch_wal()`)
	}
}

func TestRestoredServerIsAGap(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ undone, written, cause string }{
		"other commits":      {`UPDATE t SET v = 'undone'`, `INSERT INTO t VALUES (2)`, "undone published changes"},
		"no commit":          {`INSERT INTO t VALUES (2)`, `SELECT`, "undone published changes"},
		"nothing was undone": {`SELECT`, `INSERT INTO t VALUES (2)`, "was not there before"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := rig.OwnPostgres(t, testbed.PostgresOptions{InitArgs: []string{"--wal-segsize=1"}})
			r := rig.On(t, server, nil).SQL(createT, `INSERT INTO t VALUES (1)`).Start().Sync().Stop()
			whileDown(r, server.Backup)

			// Rig.Sync would write a transaction. Here only keepalives move the checkpoint on.
			skipWAL(r.SQL(c.undone), 2)
			end := rig.Query[int64](r, `SELECT (pg_current_wal_lsn() - '0/0')::bigint`)
			r.Start().AwaitRunning("the checkpoint is at the end", func() bool { return int64(r.State().Checkpoint.Next.Commit) >= end })
			r.Stop()

			whileDown(r, server.Restore)
			skipWAL(r.SQL(c.written), 4)
			for range 2 { // the first attempt must not spoil the proof
				requireGap(t, r.Launch().Exits(1), c.cause)
			}
			r.Launch("--recover").AwaitLog("recovering")
			requireFolded(r)
			requireFolded(r.Kill().SQL(`INSERT INTO t VALUES (3)`).Start())
		})
	}
}

func TestCrashesAreNoGap(t *testing.T) {
	t.Parallel()
	server := rig.OwnPostgres(t, testbed.PostgresOptions{})
	r := rig.On(t, server, nil).SQL(createT).Start().Sync()
	const rows = 20_000
	for round, mode := range []string{"immediate", "fast", "immediate"} {
		before := r.State().Checkpoint.Next
		r.SQL(fmt.Sprintf(`INSERT INTO t SELECT i + %d FROM generate_series(1, %d) i`, round*rows, rows))
		r.AwaitRunning("the checkpoint moves", func() bool { return r.State().Checkpoint.Next != before })
		r.Kill()
		require.NoError(t, server.Shutdown(mode)) // which may move the slot back
		require.NoError(t, server.Start())
		end := r.Start().CatchUp().Checkpoint.Next.Commit
		r.AwaitSQL("it acknowledges", fmt.Sprintf(`SELECT confirmed_flush_lsn >= '%s' FROM pg_replication_slots WHERE slot_name = 'pgcdc_%s'`, end, r.Name))
	}
	requireEachInsertOnce(r)
}

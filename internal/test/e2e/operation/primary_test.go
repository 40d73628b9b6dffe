package operation_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

func TestSlotOfAnIdleDatabaseAdvances(t *testing.T) {
	t.Parallel()
	idle, busy := rig.New(t).SQL(createT).Start().Sync(), rig.New(t)

	busy.SQL(createT, `INSERT INTO t SELECT i, i, repeat('x', 100) FROM generate_series(1, 10000) i`)
	end := rig.Query[string](busy, `SELECT pg_current_wal_lsn()::text`)

	idle.AwaitRunning("the slot has passed the other database's WAL", func() bool {
		return rig.Query[bool](idle, `SELECT confirmed_flush_lsn >= $1::pg_lsn FROM pg_replication_slots WHERE slot_name = $2`, end, "pgcdc_"+idle.Name)
	})
	require.Empty(t, idle.Events("public.t"))
}

func TestFastShutdownOfPostgres(t *testing.T) {
	t.Parallel()
	server, broker := rig.OwnPostgres(t, testbed.PostgresOptions{}), rig.OwnKafka(t, testbed.KafkaOptions{})
	r := rig.On(t, server, broker).SQL(createT).Start().Sync()
	stop := keepInserting(r, r.URL())

	awaitFlow(r)
	shutDownCleanly(t, server)
	r.AwaitRunning("pgcdc is not ready", func() bool { return !r.Ready() })
	require.NoError(t, server.Start())
	awaitFlow(r)

	// Postgres now waits for an acknowledgement that pgcdc cannot give.
	require.NoError(t, broker.Pause(0))
	r.AwaitRunning("the stall shows", func() bool { return !r.Ready() })
	health, _ := r.Get("/healthz")
	require.Equal(t, http.StatusOK, health)
	require.True(t, rig.Query[bool](r, `SELECT active FROM pg_replication_slots WHERE slot_name = $1`, "pgcdc_"+r.Name))
	shutDownCleanly(t, server)

	require.NoError(t, server.Start())
	require.NoError(t, broker.Resume(0))
	awaitFlow(r)
	stop()
	requireEachInsertOnce(r)
}

func shutDownCleanly(t *testing.T, server *testbed.Postgres) {
	t.Helper()
	require.NoError(t, server.Shutdown("fast"))
	require.Contains(t, server.Log(), "database system is shut down")
	require.NotContains(t, server.Log(), "replication timeout", "pgcdc must let go by itself")
}

package operation_test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

const standingBy = "standing by"

// takeOver starts a standby, sends the active process a signal, and waits until
// the standby streams. It returns the process that was active.
func takeOver(r *rig.Rig, signal syscall.Signal) *testbed.Process {
	r.T.Helper()
	active := r.Process
	r.Launch().AwaitLog(standingBy)
	readiness, _ := r.Get("/readyz")
	require.Equal(r.T, http.StatusServiceUnavailable, readiness)

	signalled := time.Now()
	require.NoError(r.T, active.Signal(signal))
	r.AwaitReady()
	r.T.Logf("took over %s after the active process was sent %q", time.Since(signalled).Round(10*time.Millisecond), signal)
	awaitFlow(r)
	return active
}

func TestStandbyTakesOver(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT).Start().Sync()
	stop := keepInserting(r, r.URL())
	awaitFlow(r)

	status, err := takeOver(r, syscall.SIGTERM).Wait(rig.Patience)
	require.NoError(t, err)
	require.Zero(t, status)

	takeOver(r, syscall.SIGKILL)

	// A stopped process keeps its connections open, as a silent host does.
	sleeper := takeOver(r, syscall.SIGSTOP)
	waits, disturbances := strings.Count(sleeper.Log(), standingBy), r.Metric(recoveries)
	require.NoError(t, sleeper.Signal(syscall.SIGCONT))
	r.Await("the woken process stands by", func() bool {
		require.False(t, sleeper.Exited())
		return strings.Count(sleeper.Log(), standingBy) > waits
	})
	awaitFlow(r)
	stop()
	requireEachInsertOnce(r)
	require.Equal(t, disturbances, r.Metric(recoveries))
}

func TestMisdirectedProcessDisturbsNothing(t *testing.T) {
	t.Parallel()
	server := rig.OwnPostgres(t, testbed.PostgresOptions{})
	r := rig.On(t, server, nil).SQL(createT).Start().Sync()
	stop := keepInserting(r, r.URL())
	otherDatabase, otherServer := rig.On(t, server, nil).SQL(createT), rig.New(t).SQL(createT)
	clone := startStandby(t, server, testbed.PostgresOptions{})
	require.NoError(t, clone.Promote())

	for url, mention := range map[string]string{
		otherDatabase.RoleURL():   "belongs to database",
		otherServer.RoleURL():     "the topics come from",
		clone.URL(r.Role, r.Name): "a clone",
	} {
		require.Contains(t, r.Fails(1, "run", "--listen", "off", "--postgres", url), mention)
	}
	taken := r.Fails(1, "run", "--listen", r.Listen)
	require.Contains(t, taken, "address already in use")
	require.Contains(t, taken, "fix:")

	awaitFlow(r)
	stop()
	requireEachInsertOnce(r)
	require.Zero(t, r.Metric(recoveries))
	for _, other := range []*rig.Rig{otherDatabase, otherServer} {
		require.Zero(t, rig.Query[int](other, `SELECT count(*) FROM pg_publication`))
		require.Zero(t, rig.Query[int](other, `SELECT count(*) FROM pg_replication_slots WHERE database = current_database()`))
	}
}

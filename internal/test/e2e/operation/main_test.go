// Package operation_test puts pgcdc through what happens to it in production:
// restarts, failovers, standby processes, large rows and secured servers.
package operation_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	createT    = `CREATE TABLE t (id int PRIMARY KEY, n int, v text)`
	recoveries = "pgcdc_recoveries_total"
)

// keepInserting adds rows to t until stop is called, through any outage.
func keepInserting(r *rig.Rig, url string) (stop func()) {
	ctx, cancel := context.WithCancel(r.T.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			insertUntilError(ctx, url)
		}
	})
	stop = func() { cancel(); writer.Wait() }
	r.T.Cleanup(stop)
	return stop
}

func insertUntilError(ctx context.Context, url string) {
	// An insert that was cancelled could still commit after the writer has stopped.
	uncancelled := context.WithoutCancel(ctx)
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return
	}
	defer conn.Close(uncancelled)
	for ; err == nil && ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
		err = conn.Exec(uncancelled, `INSERT INTO t SELECT coalesce(max(id), 0) + 1 FROM t`).Close()
	}
}

// awaitFlow waits until the rig's process has published a few more changes of t.
func awaitFlow(r *rig.Rig) {
	r.T.Helper()
	const changes = `pgcdc_table_changes_total{table="public.t"}`
	before := max(r.AwaitReady().Metric(changes), 0)
	r.AwaitRunning("changes flow", func() bool { return r.Metric(changes) >= before+3 })
}

// requireEachInsertOnce also fails if a copy has made up for a lost change.
func requireEachInsertOnce(r *rig.Rig) {
	r.T.Helper()
	events := r.Sync().Equal("public.t")
	require.Len(r.T, events, rig.Query[int](r, `SELECT count(*) FROM t`))
	for _, e := range events {
		require.Equal(r.T, "c", e.Op, e.String())
	}
}

func kafkaAdmin(r *rig.Rig) *kadm.Client {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.Kafka.DirectBrokers()...))
	require.NoError(r.T, err)
	r.T.Cleanup(client.Close)
	return kadm.NewClient(client)
}

// shipped reads a file of the repository.
func shipped(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("..", "..", "..", "..", path))
	require.NoError(t, err)
	return string(content)
}

// Package rig runs the real binary against real servers, for end-to-end tests.
//
// The tests of one package share one Postgres and one Kafka. Each has its own
// database and pipeline, so they can run in parallel.
package rig

import (
	"flag"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/testbed"
)

var (
	stopMu sync.Mutex
	stops  []func()

	binary         = sync.OnceValues(func() (string, error) { return testbed.BuildBinary(raceEnabled) })
	sharedPostgres = Shared(func() (*testbed.Postgres, error) { return testbed.StartPostgres(testbed.PostgresOptions{}) })
	sharedKafka    = Shared(func() (*testbed.Kafka, error) { return testbed.StartKafka(testbed.KafkaOptions{}) })
)

// Shared starts a server on first use, and has Main stop it.
func Shared[T interface{ Stop() }](start func() (T, error)) func() (T, error) {
	return sync.OnceValues(func() (T, error) {
		server, err := start()
		if err == nil {
			stopMu.Lock()
			defer stopMu.Unlock()
			stops = append(stops, server.Stop)
		}
		return server, err
	})
}

// Main is the TestMain of a package that uses rigs.
func Main(m *testing.M) {
	// These tests mostly wait, so more of them fit than there are cores.
	_ = flag.Set("test.parallel", "6")
	code := m.Run()
	for _, stop := range stops {
		stop()
	}
	os.Exit(code)
}

// OwnPostgres starts a server for one test, which may then stop or break it.
func OwnPostgres(t testing.TB, options testbed.PostgresOptions) *testbed.Postgres {
	t.Helper()
	server, err := testbed.StartPostgres(options)
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	return server
}

// OwnKafka starts a cluster for one test.
func OwnKafka(t testing.TB, options testbed.KafkaOptions) *testbed.Kafka {
	t.Helper()
	cluster, err := testbed.StartKafka(options)
	require.NoError(t, err)
	t.Cleanup(cluster.Stop)
	return cluster
}

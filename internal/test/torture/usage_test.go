//go:build torture

package torture

import (
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
)

// The limits are the same whatever the load, and far above what is needed.
const (
	maxMemory      = 512 << 20
	maxGoroutines  = 100
	maxFiles       = 64
	maxConnections = 11 // the pool with two workers, and the stream
	maxStateBytes  = 64 << 20
	maxRecovery    = time.Minute
)

// usage is what a pipeline holds at one time.
type usage struct {
	memory, peakMemory, stateBytes int64
	goroutines, files, connections int64
}

func (u usage) String() string {
	size := func(n int64) string { return humanize.IBytes(uint64(n)) }
	return fmt.Sprintf("memory %s (peak %s), %d goroutines, %d files and sockets, %d Postgres connections, state topic %s",
		size(u.memory), size(u.peakMemory), u.goroutines, u.files, u.connections, size(u.stateBytes))
}

// measure logs what the rig's running pipeline holds, which must be within the limits.
func measure(r *rig.Rig, when string) usage {
	r.T.Helper()
	u := usage{
		memory: int64(r.Metric("process_resident_memory_bytes")), peakMemory: r.Process.PeakRSS(), stateBytes: stateBytes(r),
		goroutines: int64(r.Metric("go_goroutines")), files: int64(r.Metric("process_open_fds")),
		connections: rig.Query[int64](r, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name LIKE 'pgcdc%'`),
	}
	r.T.Logf("%s: %s, CPU %s", when, u, r.Process.CPU().Round(100*time.Millisecond))
	for _, bound := range [][2]int64{
		{u.peakMemory, maxMemory}, {u.stateBytes, maxStateBytes}, {u.goroutines, maxGoroutines}, {u.files, maxFiles}, {u.connections, maxConnections},
	} {
		assert.True(r.T, 0 < bound[0] && bound[0] <= bound[1], "%s: %d is not between 1 and %d", when, bound[0], bound[1])
	}
	return u
}

func connectKafka(r *rig.Rig, options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(r.Kafka.DirectBrokers()...))...)
	require.NoError(r.T, err)
	return client
}

func stateBytes(r *rig.Rig) (size int64) {
	client := connectKafka(r)
	defer client.Close()
	dirs, err := kadm.NewClient(client).DescribeAllLogDirs(r.T.Context(), kadm.TopicsSet{r.Name + ".state": {0: {}}})
	require.NoError(r.T, err)
	dirs.Each(func(dir kadm.DescribedLogDir) { size = max(size, dir.Size()) })
	return size
}

// recover kills the node, and times it until it has published a new commit.
func (n *node) recover() {
	n.rig.T.Helper()
	n.process.Load().Kill()
	start := time.Now()
	require.NoError(n.rig.T, n.start())
	n.lead().AwaitReady().CatchUp()
	n.rig.T.Logf("recovered from SIGKILL in %s", time.Since(start).Round(10*time.Millisecond))
	assert.Less(n.rig.T, time.Since(start), maxRecovery)
}

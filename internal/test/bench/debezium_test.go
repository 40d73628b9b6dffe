//go:build bench

package bench

import (
	"fmt"
	"maps"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

var (
	worker = rig.Shared(func() (*testbed.Connect, error) {
		cluster, err := broker()
		if err != nil {
			return nil, err
		}
		return testbed.StartConnect(testbed.ConnectOptions{
			Kafka: cluster, Plugins: []testbed.Plugin{testbed.DebeziumPostgres},
			JVMFlags: []string{"-Xms2G", "-Xmx2G", "-Xmn1500M", "-XX:+UseParallelGC"},
		})
	})
	warmWorker sync.Once

	forLatency = map[string]string{"poll.interval.ms": "1", "producer.override.linger.ms": "0"}
)

// debezium is a connector on a rig's database, tuned for throughput and at-least-once.
type debezium struct {
	*testbed.Connect
	r        *rig.Rig
	name     string
	settings map[string]string
}

// warmDebezium gives the worker two million records the first time.
func warmDebezium(b *testing.B) {
	warmWorker.Do(func() {
		r := newRig(b).SQL(createWide, insertWide("wide", 1, 1_000_000))
		d := connector(r, r.Name, map[string]string{"snapshot.mode": "initial"})
		d.start()
		d.streaming()
		arrivals(r, d.name)(mark(r.SQL(insertWide("wide", 1_000_001, 2_000_000))))
		d.stop()
	})
}

func newDebezium(b *testing.B, r *rig.Rig, name string, overrides map[string]string) *debezium {
	warmDebezium(b)
	return connector(r, name, overrides)
}

func connector(r *rig.Rig, name string, overrides map[string]string) *debezium {
	connect, err := worker()
	require.NoError(r.T, err)
	host, port, err := net.SplitHostPort(r.Postgres.Addr())
	require.NoError(r.T, err)
	d := &debezium{connect, r.Allow("run", "dbz"+name), "dbz" + name, map[string]string{
		"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "plugin.name": "pgoutput",
		"database.hostname": host, "database.port": port, "database.dbname": r.Name,
		"database.user": r.Role, "database.password": testbed.Password, "database.sslmode": "verify-full", "database.sslrootcert": r.Postgres.CA(),
		"publication.name": "dbz" + name, "publication.autocreate.mode": "filtered",
		"topic.prefix": "dbz" + name, "slot.name": "dbz" + name, "snapshot.mode": "no_data",
		"topic.creation.default.partitions": fmt.Sprint(testbed.ProductionPartitions), "topic.creation.default.replication.factor": "1",
		"max.batch.size": "2048", "max.queue.size": "8192", "poll.interval.ms": "10", "snapshot.fetch.size": "20000",
		"extended.headers.enabled": "false", "statistics.metrics.enabled": "false",
		"producer.override.linger.ms": "20", "producer.override.batch.size": "524288", "producer.override.compression.type": "lz4",
	}}
	maps.Copy(d.settings, overrides)
	return d
}

func (d *debezium) start() { require.NoError(d.r.T, d.Create(d.name, d.settings)) }

func (d *debezium) stop() {
	require.NoError(d.r.T, d.Delete(d.name))
	d.awaitSlot(false)
}

// timed counts only the CPU that the worker spends during work.
func (d *debezium) timed(work func()) timing {
	before := d.Process.CPU()
	run := timed(work).of(d.Process)
	run.cpu -= before
	return run
}

func (d *debezium) awaitSlot(active bool) {
	d.r.Await("Debezium has taken or left its slot", func() bool {
		return active == rig.Query[bool](d.r, `SELECT EXISTS (SELECT FROM pg_replication_slots s JOIN pg_stat_replication ON pid = active_pid
			WHERE slot_name = $1 AND confirmed_flush_lsn IS NOT NULL)`, d.name)
	})
}

// streaming waits until the connector has published a mark.
func (d *debezium) streaming() {
	d.awaitSlot(true)
	for c := client(d.r); committed(d.r, c, d.name+".public.mark") == 0; time.Sleep(time.Second) {
		mark(d.r)
	}
}

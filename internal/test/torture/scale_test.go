//go:build torture

package torture

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
	"pgcdc/internal/test/testbed/audit"
)

// large starts a rig whose Postgres can lock a thousand tables at once, with the default poll.
func large(t *testing.T) *rig.Rig {
	postgres := rig.OwnPostgres(t, testbed.PostgresOptions{Settings: map[string]string{"max_locks_per_transaction": "256", "max_wal_size": "8GB"}})
	return rig.On(t, postgres, nil).Set("watch_every", "5s").Set("partitions", "1")
}

// each repeats SQL with :n from 1 to count.
func each(count int, sql string) string {
	var all strings.Builder
	for n := range count {
		all.WriteString(strings.ReplaceAll(sql, ":n", strconv.Itoa(n+1)))
	}
	return all.String()
}

// phase times some work until it is published, and measures the pipeline then.
func phase(r *rig.Rig, name string, work func()) {
	r.T.Helper()
	start := time.Now()
	work()
	measure(r, fmt.Sprintf("%s, in %s", name, time.Since(start).Round(100*time.Millisecond)))
}

// exercise takes tables through a copy, a stream, a migration and a crash.
func exercise(r *rig.Rig, changes, migration string) {
	program := build(r.T)
	var n *node
	phase(r, "copied", func() {
		n = startNode(r, program)
		n.lead().Sync()
	})
	phase(r, "streamed", func() { r.SQL(changes).CatchUp() })
	phase(r, "migrated", func() { r.SQL(migration).Sync() })
	n.recover()
	phase(r, "streamed again", func() { r.SQL(changes).CatchUp() })
	r.Sync()
}

func TestScaleTables(t *testing.T) {
	const count = 1000
	r := large(t).SQL(each(count, `CREATE TABLE t:n (id int PRIMARY KEY, n int); INSERT INTO t:n SELECT g, :n FROM generate_series(1, 10) g;`))
	exercise(r, each(count, `UPDATE t:n SET n = n + 1;`), each(count/10, `ALTER TABLE t:n ADD added int DEFAULT 7;`))
	for _, table := range r.State().Sorted() {
		requireEqual(r, table.Name.String())
	}
	require.Len(t, r.State().Tables, count)
}

func TestScaleColumns(t *testing.T) {
	r := large(t).SQL(`CREATE TABLE t (id int PRIMARY KEY`+each(1599, `, c:n int`)+`)`,
		`INSERT INTO t SELECT g`+each(1599, `, g + :n`)+` FROM generate_series(1, 1000) g`)
	exercise(r, `UPDATE t SET c1599 = c1599 + 1`, `ALTER TABLE t RENAME c800 TO renamed`)
	requireEqual(r, "public.t")
}

func TestScalePartitions(t *testing.T) {
	r := large(t).SQL(`CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);`+
		each(500, `CREATE TABLE p:n PARTITION OF t FOR VALUES FROM (:n * 100) TO (:n * 100 + 100);`), `INSERT INTO t SELECT generate_series(100, 50099), 0`)
	exercise(r, `UPDATE t SET n = n + 1`, `ALTER TABLE t ADD added int DEFAULT 7; ALTER TABLE t DETACH PARTITION p7; DROP TABLE p7; TRUNCATE p9`)
	requireEqual(r, "public.t")
}

// The process is killed within the transaction, which Postgres then sends again from its start.
func TestScaleTransaction(t *testing.T) {
	const rows = 20_000_000
	r := large(t).SQL(`CREATE TABLE t (id int PRIMARY KEY)`)
	n := startNode(r, build(t))
	n.lead().Sync().SQL(fmt.Sprintf(`INSERT INTO t SELECT generate_series(1, %d)`, rows))
	await := func(published float64) {
		for n.metric(`pgcdc_table_changes_total{table="public.t"}`) < published {
			require.False(t, r.Process.Exited(), tail(r.Process.Log()))
			time.Sleep(time.Second)
		}
	}
	phase(r, "a quarter published", func() { await(rows / 4) })
	phase(r, "killed, and publishing again", func() {
		r.Process.Kill()
		require.NoError(t, n.start())
		n.lead()
		await(1)
	})
	phase(r, "all published", func() {
		await(rows / 2)
		r.CatchUp()
	})
	requireSequence(r.SQL(`INSERT INTO t VALUES (0)`), rows)
}

// requireSequence requires that the keys of t's topic are 1 to last, and then 0.
func requireSequence(r *rig.Rig, last int64) {
	client := connectKafka(r, kgo.ConsumeTopics(r.Name+".public.t"), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxPartitionBytes(1<<20))
	defer client.Close()
	const frameBytes = 5
	var want []byte
	for next := int64(1); next <= last+1; {
		ctx, cancel := context.WithTimeout(r.T.Context(), rig.Patience)
		fetches := client.PollFetches(ctx)
		cancel()
		require.NoError(r.T, fetches.Err(), "after %d records", next-1)
		for record := range fetches.RecordsAll() {
			// An Avro long is Go's signed varint.
			if want = binary.AppendVarint(want[:0], next%(last+1)); !bytes.Equal(record.Key[frameBytes:], want) {
				r.T.Fatalf("record %d has the key %x", next, record.Key)
			}
			next++
		}
	}
}

// requireEqual is [rig.Rig.Equal] without a reading of the whole state for each table.
func requireEqual(r *rig.Rig, table string) {
	events := r.Events(table)
	require.Zero(r.T, audit.CheckOrder(events), table)
	differences, err := audit.Compare(r.T.Context(), r.Conn(), table, events)
	require.NoError(r.T, err)
	require.Empty(r.T, differences[:min(len(differences), 10)], table)
}

//go:build bench

package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// Each row is updated beside its large value and then loses it, so that every value has to come
// from the topic. The rate is of those updates, and its time includes building the key index
// and publishing the overwrites.
func BenchmarkOverwritten(b *testing.B) {
	for _, c := range []struct {
		rows  int
		order string
	}{{30_000, "id"}, {300_000, "id"}, {30_000, "token"}, {300_000, "token"}} {
		b.Run(fmt.Sprint(c.rows, "-by-", c.order), func(b *testing.B) {
			r := newRig(b).SQL(createWide, storeNotesApart, insertNotes(c.rows, toastedBytes), `VACUUM ANALYZE wide`).Start().Sync().Stop()
			r.SQL(`DO $$ DECLARE ids bigint[] := ARRAY(SELECT id FROM wide ORDER BY `+c.order+`); BEGIN FOR i IN 1..cardinality(ids) BY 1000 LOOP
				UPDATE wide SET quantity = 1 WHERE id = ANY (ids[i:i + 999]); COMMIT; END LOOP; END $$`, `UPDATE wide SET note = ''`)
			w := backlog{topics: `\.public\.wide$`, want: func() tally { return tally{3 * int64(c.rows), 3 * series(c.rows).keys} }}
			timings{"pgcdc": {w.drain(follower{r, r.Name}, mark(r))}}.report(b, int64(c.rows))
		})
	}
}

// A quiet table gets a row each 10 ms, for as long as another is locked, truncated or copied.
func BenchmarkQuietTable(b *testing.B) {
	const rows, largeRows = 3_000_000, 60_000
	r := newRig(b).SQL(createWide, insertWide("wide", 1, rows), `CREATE TABLE quiet (id serial PRIMARY KEY)`,
		`CREATE TABLE docs (LIKE wide INCLUDING ALL); ALTER TABLE docs ALTER note SET STORAGE EXTERNAL`,
		strings.Replace(insertNotes(largeRows, toastedBytes), "INTO wide", "INTO docs", 1), `VACUUM ANALYZE`).Start().Sync()
	b.ReportMetric(0, "ns/op")
	measure := func(what string, work func(begin func())) {
		start := time.Now()
		b.ReportMetric(quietDelay(r, work).Seconds()*1000, what+"-p99-ms")
		b.ReportMetric(time.Since(start).Seconds(), what+"-s")
	}
	measure("alone", func(begin func()) {
		begin()
		time.Sleep(15 * time.Second)
	})
	measure("copied", func(begin func()) {
		begin()
		r.Background("snapshot", "wide")
		r.AwaitMetric(`pgcdc_table_state{table="public.wide",state="sweeping"}`)
	})
	measure("swept", func(begin func()) {
		begin()
		r.AwaitRunning("the sweep has ended", func() bool { return strings.Count(r.Process.Log(), "copied table=public.wide") == 2 })
	})
	measure("truncated", func(begin func()) {
		begin()
		r.SQL(`TRUNCATE wide`).AwaitLog("truncated table=public.wide")
	})

	// Postgres sends one transaction at a time, so the delay is measured from the end of the update's.
	arrival := arrivals(r, r.Name)
	arrival(mark(r))
	measure("locked", func(begin func()) {
		_, err := r.Connect().Exec(b.Context(), `BEGIN; UPDATE docs SET quantity = 1; COMMIT; BEGIN; LOCK docs`)
		require.NoError(b, err)
		arrival(mark(r))
		begin()
		time.Sleep(20 * time.Second)
	})
	b.ReportMetric(megabytes(r.Process.PeakRSS()), "MB")
	check(r, "^"+r.Name+`\.public\.docs$`, tally{2 * largeRows, 2 * series(largeRows).keys})
}

// quietDelay is the 99th percentile of the time from an INSERT into quiet until a consumer has it.
func quietDelay(r *rig.Rig, during func(begin func())) time.Duration {
	c := client(r, kgo.ConsumeTopics(r.Name+".public.quiet"), kgo.MetadataMinAge(100*time.Millisecond))
	defer c.Close()
	writer, sent, arrived := r.Connect(), map[int64]time.Time{}, map[int64]time.Time{}
	reading, stopReading := context.WithCancel(r.T.Context())
	writing, stopWriting := context.WithCancel(r.T.Context())
	var group errgroup.Group
	group.Go(func() error {
		for reading.Err() == nil {
			c.PollFetches(reading).EachRecord(func(record *kgo.Record) { arrived[keyOf(record)] = time.Now() })
		}
		return nil
	})
	const warmUp = 200
	warm, written := make(chan struct{}), make(chan error)
	go func() {
		var err error
		for n := 0; writing.Err() == nil && err == nil; n++ {
			var id int64
			time.Sleep(10 * time.Millisecond)
			at := time.Now()
			if err = writer.QueryRow(r.T.Context(), `INSERT INTO quiet DEFAULT VALUES RETURNING id`).Scan(&id); n == warmUp {
				close(warm)
			} else if n > warmUp {
				sent[id] = at
			}
		}
		written <- err
	}()
	<-warm
	var begun time.Time
	during(func() { begun = time.Now() })
	stopWriting()
	require.NoError(r.T, <-written)
	r.CatchUp()
	time.Sleep(time.Second)
	stopReading()
	require.NoError(r.T, group.Wait())

	var delays []time.Duration
	for id, at := range sent {
		require.Contains(r.T, arrived, id)
		if at.After(begun) {
			delays = append(delays, arrived[id].Sub(at))
		}
	}
	slices.Sort(delays)
	return delays[len(delays)*99/100]
}

// withoutPolicy makes a rig whose broker is secured as the profile's, but takes records of any size.
func withoutPolicy(b *testing.B, r *rig.Rig) *rig.Rig {
	options := testbed.ProductionKafka()
	options.Managed = false
	cluster, err := testbed.StartKafka(options)
	require.NoError(b, err)
	b.Cleanup(cluster.Stop)
	return rig.On(b, r.Postgres, cluster)
}

// Each case waits for a stopped pipeline, so that nothing is in its memory.
func BenchmarkLargeRows(b *testing.B) {
	const create = `CREATE TABLE t%d (id int PRIMARY KEY, n int, v text); ALTER TABLE t%[1]d ALTER v SET STORAGE EXTERNAL;`
	each := func(count int, format string) (sql string) {
		for i := range count {
			sql += fmt.Sprintf(format, i)
		}
		return sql
	}
	forty := func(rows int) [2]string {
		return [2]string{
			each(40, create+`INSERT INTO t%[1]d VALUES (0, 0, repeat('a', 9000));`),
			each(40, `UPDATE t%[1]d SET n = 1; INSERT INTO t%[1]d SELECT g, 0, repeat(md5(g::text), 31) FROM generate_series(1, `+fmt.Sprint(rows)+`) g;`),
		}
	}
	const leaf = `CREATE TABLE t%d PARTITION OF t FOR VALUES FROM (%[1]d * 10) TO (%[1]d * 10 + 10);`
	for name, c := range map[string][2]string{
		"40-tables-of-7MB":  forty(7000),
		"40-tables-of-14MB": forty(14_000),
		"12-rows-of-30MB":   {each(1, create) + `INSERT INTO t0 SELECT g, 0, repeat(md5(g::text), 937500) FROM generate_series(1, 12) g`, `UPDATE t0 SET n = 1`},
		"1000-partitions": {
			`CREATE TABLE t (id int PRIMARY KEY, n int, v text) PARTITION BY RANGE (id); ALTER TABLE t ALTER v SET STORAGE EXTERNAL;` + each(1000, leaf) +
				`INSERT INTO t SELECT g, 0, repeat(md5(g::text), 80) FROM generate_series(0, 9999) g`,
			`DO $$ BEGIN FOR i IN 0..9999 LOOP EXECUTE format('UPDATE t%s SET n = 1 WHERE id = %s', i % 1000, i % 1000 * 10 + i / 1000); COMMIT; END LOOP; END $$`,
		},
	} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b)
			if strings.HasSuffix(name, "30MB") {
				r = withoutPolicy(b, r)
			}
			r.SQL(c[0]).Start().Sync().Stop().SQL(c[1])
			run := timed(func() { r.Start().CatchUp() }).of(r.Process)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(run.took.Seconds(), "s")
			b.ReportMetric(run.cpu.Seconds(), "cpu-s")
			b.ReportMetric(megabytes(run.peak), "MB")
		})
	}
	b.Run("refusing-300MB", func(b *testing.B) {
		r := newRig(b).SQL(each(1, create)).Start().Sync().SQL(`INSERT INTO t0 VALUES (1, 0, repeat('x', 300000000))`)
		peak := int64(0)
		took := timed(func() {
			r.Await("it has exited", func() bool {
				peak = max(peak, r.Process.PeakRSS())
				return r.Process.Exited()
			})
		}).took
		require.Contains(b, r.Exits(1), "on_oversized")
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(took.Seconds(), "s")
		b.ReportMetric(megabytes(peak), "MB")
	})
}

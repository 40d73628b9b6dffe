//go:build bench

package bench

import (
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/rig"
)

func BenchmarkSnapshot(b *testing.B) {
	const rows = 2_000_000
	r := newRig(b).SQL(createWide, insertWide("wide", 1, rows), `VACUUM ANALYZE wide`)
	d := newDebezium(b, r, map[string]string{"snapshot.mode": "initial"})

	start := time.Now()
	_, err := r.Conn().PgConn().CopyTo(b.Context(), io.Discard, `COPY wide TO STDOUT`)
	require.NoError(b, err)
	report(b, "copy-to-stdout", rows, time.Since(start), 0)

	start = time.Now()
	r.Launch().AwaitLog("copied table=public.wide")
	report(b, "pgcdc", rows, time.Since(start), r.Process.CPU())
	b.ReportMetric(megabytes(r.Process.PeakRSS()), "pgcdc-MB")
	check(r.Stop(), "^"+r.Name+`\.public\.wide$`, series(rows))

	c, topic := client(r), d.name+".public.wide"
	d.start()
	r.Await("Debezium has begun", func() bool { return committed(r, c, topic) > 0 })
	begun, start, cpu := committed(r, c, topic), time.Now(), d.Process.CPU()
	r.Await("Debezium has ended", func() bool { return committed(r, c, topic) >= rows })
	report(b, "debezium", rows-begun, time.Since(start), d.Process.CPU()-cpu)
	d.stop()
	check(r, "^"+topic+"$", series(rows))
}

// The rows are deleted unseen, so that the sweep has to find every key.
func BenchmarkSweep(b *testing.B) {
	const rows = 20_000_000
	r := newRig(b).SQL(`CREATE TABLE narrow (id int)`, fmt.Sprintf(`INSERT INTO narrow SELECT generate_series(1, %d)`, rows),
		`ALTER TABLE narrow ADD PRIMARY KEY (id)`, `ANALYZE narrow`)
	timed := func(who string) {
		start := time.Now()
		require.NoError(b, r.Launch().Process.WaitForLog("copied table=public.narrow", 5*rig.Patience))
		report(b, who, rows, time.Since(start), r.Process.CPU())
		b.ReportMetric(megabytes(r.Process.PeakRSS()), who+"-MB")
		r.Stop()
	}
	timed("snapshot")
	r.SQL(`DROP TABLE narrow; CREATE TABLE narrow (id int PRIMARY KEY)`)
	timed("sweep")
	once := series(rows) // a row, a delete and a tombstone
	check(r, "^"+r.Name+`\.public\.narrow$`, tally{3 * once.records, 3 * once.keys})
}

func BenchmarkSeek(b *testing.B) {
	for _, rows := range []int{100_000, 1_000_000} {
		r := newRig(b).Set("partitions", "4").SQL(createWide).Start().SQL(insertWide("wide", 1, rows/2))
		middle := rig.Query[string](r, `SELECT pg_current_wal_lsn()::text`)
		r.SQL(insertWide("wide", rows/2+1, rows)).CatchUp()
		r.Stop().Run("seek", "--group", "warm", "--lsn", middle)
		start := time.Now()
		r.Run("seek", "--group", r.Name, "--lsn", middle)
		b.ReportMetric(float64(time.Since(start).Milliseconds()), fmt.Sprint(rows, "-records-ms"))

		first := client(r, kgo.ConsumerGroup(r.Name), kgo.ConsumeTopics(r.Name+".public.wide")).PollRecords(b.Context(), 1).Records()[0]
		require.InDelta(b, rows/2+50, keyOf(first), 49)
	}
	b.ReportMetric(0, "ns/op")
}

package e2e_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

func TestOutagesAreWaitedOut(t *testing.T) {
	t.Parallel()
	r := rig.On(t, rig.OwnPostgres(t, testbedSettings("wal_sender_timeout", "5s")), rig.OwnKafka(t, testbed.KafkaOptions{})).
		SQL(createT, `CREATE TABLE other (id int PRIMARY KEY)`)

	// Nothing is up at the start.
	require.NoError(t, r.Postgres.Shutdown("fast"))
	r.Launch().AwaitLog("waiting to recover")
	require.False(t, r.Ready())
	require.NoError(t, r.Postgres.Start())
	r.AwaitReady()

	rows := 0
	write := func(n int) {
		r.SQL(fmt.Sprintf(`INSERT INTO t SELECT g, g, repeat('x', 500) FROM generate_series(%d, %d) g`, rows+1, rows+n))
		rows += n
	}
	require.NoError(t, r.Kafka.Pause(0))
	for range rig.Scale(6, 30) {
		write(rig.Scale(2000, 20_000))
		time.Sleep(time.Second)
	}
	require.NoError(t, r.Kafka.Resume(0))
	r.Sync()
	t.Logf("peak memory: %d MB", r.Process.PeakRSS()>>20)

	// The pipeline is idle. A lone broker that dies inside a commit can leave the
	// transaction hanging on the state topic, which takes an operator.
	r.Kafka.Kill(0)
	write(100)
	r.AwaitLog("waiting to recover").Await("the slot is let go", func() bool {
		return !rig.Query[bool](r, `SELECT active FROM pg_replication_slots WHERE slot_name = $1`, "pgcdc_"+r.Name)
	})
	r.SQL(`ALTER TABLE other REPLICA IDENTITY NOTHING`).Await("UPDATEs work again without Kafka", func() bool {
		_, err := r.Conn().Exec(t.Context(), `UPDATE other SET id = id`)
		return err == nil
	})
	require.NoError(t, r.Postgres.Shutdown("immediate"))
	require.NoError(t, r.Postgres.Start())
	write(100)
	require.NoError(t, r.Kafka.Restart(0))
	require.Len(t, r.Sync().Equal("public.t"), rows)
}

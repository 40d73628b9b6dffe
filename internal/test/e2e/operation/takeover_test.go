package operation_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// A process that is held up in its recovery, while another publishes, must not
// take that progress for a gap: it would stop, or with --recover drop the slot.
func TestAnotherProcessesProgressIsNoGap(t *testing.T) {
	t.Parallel()
	r := rig.On(t, nil, rig.OwnKafka(t, testbed.KafkaOptions{Proxied: true})).SQL(createT)
	toKafka := r.Kafka.Proxy(0)
	const holder = `FROM pg_replication_slots WHERE slot_name = 'pgcdc_' || current_database() AND active`
	publishMeanwhile := func() {
		held, listen := r.Process, r.Listen
		r.Start("--kafka="+r.Kafka.DirectBrokers()[0], "--kafka-tls-ca=").SQL(`INSERT INTO t SELECT count(*) FROM t`).Sync().Stop()
		r.Process, r.Listen = held, listen
		r.Await("the slot is free", func() bool { return rig.Query[int](r, `SELECT count(*) `+holder) == 0 })
	}

	// It has learnt where the WAL ends, and has yet to read the state.
	toKafka.Blackhole()
	r.Launch().AwaitSQL("it has identified the server",
		`SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'walsender' AND state = 'idle'`)
	publishMeanwhile()
	toKafka.Heal()
	r.Sync().Stop()

	// It has taken the slot, and then loses Postgres.
	toPostgres, err := testbed.StartProxy(r.Postgres.Addr())
	require.NoError(t, err)
	defer toPostgres.Stop()
	toKafka.Delay(40 * time.Millisecond)
	r.Launch("--postgres", r.Through(toPostgres.Addr()))
	r.AwaitRunning("it holds the slot", func() bool { return rig.Query[int](r, `SELECT count(*) `+holder) == 1 })
	toPostgres.Blackhole()
	toKafka.Heal()
	r.Admin(`SELECT pg_terminate_backend(active_pid) ` + holder)
	publishMeanwhile()
	toPostgres.Heal()
	requireEachInsertOnce(r.AwaitLog("waiting to recover"))
}

package operation_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/rig"
	"pgcdc/internal/testbed"
)

// A process that is held up in its recovery, while another publishes, must not
// take that progress for a gap: it would stop, or with --recover drop the slot.
func TestAnotherProcessesProgressIsNoGap(t *testing.T) {
	t.Parallel()
	r := rig.On(t, nil, rig.OwnKafka(t, testbed.KafkaOptions{Proxied: true})).SQL(createT)
	toKafka, direct := r.Kafka.Proxy(0), "--kafka="+r.Kafka.DirectBrokers()[0]
	const holder = `FROM pg_replication_slots WHERE slot_name = 'pgcdc_' || current_database() AND active`
	publishMeanwhile := func() {
		held, listen := r.Process, r.Listen
		r.Start(direct).SQL(`INSERT INTO t SELECT count(*) FROM t`).Sync().Stop()
		r.Process, r.Listen = held, listen
		r.Await("the slot is free", func() bool { return rig.Query[int](r, `SELECT count(*) `+holder) == 0 })
	}

	// It has learnt where the WAL ends, and has yet to read the state.
	toKafka.Blackhole()
	r.Launch().AwaitRunning("it has identified the server", func() bool {
		return rig.Query[bool](r, `SELECT count(*) > 0 FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'walsender' AND state = 'idle'`)
	})
	publishMeanwhile()
	toKafka.Heal()
	r.Sync().Stop()

	// It has taken the slot, and then loses Postgres.
	toPostgres, err := testbed.StartProxy(r.Postgres.Addr())
	require.NoError(t, err)
	defer toPostgres.Stop()
	toKafka.Delay(40 * time.Millisecond)
	r.Launch("--postgres", strings.Replace(r.URL(), r.Postgres.Addr(), toPostgres.Addr(), 1))
	r.AwaitRunning("it holds the slot", func() bool { return rig.Query[int](r, `SELECT count(*) `+holder) == 1 })
	toPostgres.Blackhole()
	toKafka.Heal()
	time.Sleep(time.Second) // for it to read the state
	r.SQL(`SELECT pg_terminate_backend(active_pid) ` + holder)
	publishMeanwhile()
	toPostgres.Heal()
	requireEachInsertOnce(r.AwaitLog("waiting to recover"))
}

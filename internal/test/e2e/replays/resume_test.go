package replays

import (
	"cmp"
	"fmt"
	"math"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/emit/kafka"
	"pgcdc/internal/store/state"
	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// partway starts a command, and interrupts it with a signal once it has committed
// more than it had. The link to Kafka holds it there, so it cannot finish first.
func partway(r *rig.Rig, signal syscall.Signal, prefix string, args ...string) *testbed.Process {
	// A transaction is full at 6 MiB, and the next begins only once it has committed.
	const intoTheSecondTransaction = 9 << 20
	client, link := kafka.Dial(kafka.Config{Brokers: r.Kafka.DirectBrokers()}), r.Kafka.Proxy(0)
	defer client.Close()
	progress := func() state.Replay {
		st, err := state.NewReader(prefix).Peek(r.T.Context(), client)
		require.NoError(r.T, err)
		return *cmp.Or(st.Checkpoint.Replay, &state.Replay{})
	}
	before := progress()
	link.BlackholeAfter(intoTheSecondTransaction)
	p := r.Background(append(args, "--prefix", prefix, "--compression", "none")...)
	r.Await("some changes are committed", func() bool {
		require.False(r.T, p.Exited(), p.Log())
		return link.Blackholed() && progress().Changes > before.Changes
	})
	require.NoError(r.T, p.Signal(signal))
	_, err := p.Wait(rig.Patience)
	require.NoError(r.T, err)
	link.Cut()
	link.Heal()
	require.False(r.T, progress().Done)
	return p
}

func TestInterruptedWorkResumesWithoutDuplicates(t *testing.T) {
	t.Parallel()
	r := rig.On(t, nil, rig.OwnKafka(t, testbed.KafkaOptions{Proxied: true})).Set("partitions", "4").SQL("CREATE TABLE t (id int PRIMARY KEY, pad text); CREATE TABLE u (LIKE t INCLUDING ALL)")
	r.Start("--kafka", r.Kafka.DirectBrokers()[0], "--kafka-tls-ca=").Sync() // only the commands go through the proxy
	awaitWindow(r)
	began, since, start := time.Now(), clock(r), now(r)
	// One transaction, so that every interruption falls inside it.
	r.SQL(fmt.Sprintf(`INSERT INTO u VALUES (1); TRUNCATE u; INSERT INTO u VALUES (2);
		INSERT INTO t SELECT i, repeat('x', 1500) FROM generate_series(1, %d) i`, rig.Scale(15_000, 200_000))).Sync()
	redo := r.Name + "-redo"

	partway(r, syscall.SIGKILL, redo, "replay", "--from", since)
	r.Await("the killed replay's slot is gone", func() bool { return len(slots(r)) == 2 })
	r.SQL("INSERT INTO u VALUES (3)").Sync()
	assert.Contains(t, r.Fails(1, "replay", "--from", start.String(), "--prefix", redo), "another request: replay --name "+r.Name+" --from "+since)

	interrupted := partway(r, syscall.SIGINT, redo, "replay", "--from", since)
	status, err := interrupted.Wait(rig.Patience)
	require.NoError(t, err)
	assert.Equal(t, 1, status)
	assert.Contains(t, interrupted.Log(), "repeat the command")
	assert.Len(t, slots(r), 2)

	result := report[transfer](r, "replay", "--from", since, "--prefix", redo)
	again := report[transfer](r, "replay", "--from", since, "--prefix", redo)
	result.Repeated = true
	assert.Equal(t, result, again)

	// The same words name the same range, although a duration means a later time by now.
	ago := []string{"replay", "--from", time.Since(began).Truncate(time.Millisecond).String(), "--prefix", r.Name + "-ago", "u"}
	first := report[transfer](r, ago...)
	first.Repeated = true
	assert.Equal(t, first, report[transfer](r, ago...))

	dir, loaded := newDir(t), r.Name+"-loaded"
	r.Run("replay", "--from", start.String(), "--to", result.To.String(), "--dir", dir)
	partway(r, syscall.SIGKILL, loaded, "load", dir)
	assert.Equal(t, result.Changes, report[transfer](r, "load", dir, "--prefix", loaded).Changes)

	assert.Len(t, between(r.Events("public.u"), result.To+1, math.MaxUint64), 1, "the range stays as the first call found it")
	for _, topic := range []string{"public.t", "public.u"} {
		want := between(r.Events(topic), start, result.To)
		requireSame(t, want, read(r, redo, topic), "replayed "+topic)
		requireSame(t, want, read(r, loaded, topic), "loaded "+topic)
	}
}

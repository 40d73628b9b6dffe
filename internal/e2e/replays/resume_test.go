package replays

import (
	"fmt"
	"math"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/emit/kafka"
	"pgcdc/internal/rig"
	"pgcdc/internal/state"
	"pgcdc/internal/testbed"
)

// partway starts a command, and returns it suspended once it has committed more
// than it had. It runs in short turns, so it cannot finish unseen.
func partway(r *rig.Rig, prefix string, args ...string) *testbed.Process {
	client := kafka.Dial(kafka.Config{Brokers: r.Kafka.DirectBrokers()})
	defer client.Close()
	const shortTurn = 2 * time.Millisecond
	states, turn := state.NewReader(prefix), shortTurn
	changes := func() int64 {
		st, err := states.Peek(r.T.Context(), client)
		if err != nil || !st.Exists() {
			turn += turn / 40 // it has not begun, and a load first verifies all
			return 0
		}
		turn = shortTurn
		require.False(r.T, st.Checkpoint.Replay.Done, "it finished before it could be interrupted")
		return st.Checkpoint.Replay.Changes
	}
	before, p := changes(), r.Background(append(args, "--prefix", prefix)...)
	r.Await("some changes are committed", func() bool {
		require.False(r.T, p.Exited(), p.Log())
		require.NoError(r.T, p.Signal(syscall.SIGCONT))
		time.Sleep(turn)
		require.NoError(r.T, p.Signal(syscall.SIGSTOP))
		time.Sleep(20 * time.Millisecond)
		return changes() > before
	})
	return p
}

func TestInterruptedWorkResumesWithoutDuplicates(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Set("partitions", "4").SQL("CREATE TABLE t (id int PRIMARY KEY, pad text); CREATE TABLE u (LIKE t INCLUDING ALL)").Start().Sync()
	awaitWindow(r)
	began := time.Now()
	time.Sleep(5 * time.Second) // room for --from, which is read as each process starts
	start := now(r)
	// One transaction, so that every interruption falls inside it.
	r.SQL(fmt.Sprintf(`INSERT INTO u VALUES (1); TRUNCATE u; INSERT INTO u VALUES (2);
		INSERT INTO t SELECT i, repeat('x', 1500) FROM generate_series(1, %d) i`, rig.Scale(15_000, 200_000))).Sync()
	ago, redo := time.Since(began).Round(time.Millisecond).String(), r.Name+"-redo"

	partway(r, redo, "replay", "--from", ago).Kill()
	r.Await("the killed replay's slot is gone", func() bool { return len(slots(r)) == 2 })
	r.SQL("INSERT INTO u VALUES (3)").Sync()
	assert.Contains(t, r.Fails(1, "replay", "--from", start.String(), "--prefix", redo), "another request: replay --name "+r.Name+" --from "+ago)

	interrupted := partway(r, redo, "replay", "--from", ago)
	require.NoError(t, interrupted.Signal(syscall.SIGINT))
	require.NoError(t, interrupted.Signal(syscall.SIGCONT))
	status, err := interrupted.Wait(rig.Patience)
	require.NoError(t, err)
	assert.Equal(t, 1, status)
	assert.Contains(t, interrupted.Log(), "repeat the command")
	assert.Len(t, slots(r), 2)

	result := report[transfer](r, "replay", "--from", ago, "--prefix", redo)
	again := report[transfer](r, "replay", "--from", ago, "--prefix", redo)
	result.Repeated = true
	assert.Equal(t, result, again)

	dir, loaded := newDir(t), r.Name+"-loaded"
	r.Run("replay", "--from", start.String(), "--to", result.To.String(), "--dir", dir)
	partway(r, loaded, "load", dir).Kill()
	assert.Equal(t, result.Changes, report[transfer](r, "load", dir, "--prefix", loaded).Changes)

	assert.Len(t, between(r.Events("public.u"), result.To+1, math.MaxUint64), 1, "the range stays as the first call found it")
	for _, topic := range []string{"public.t", "public.u"} {
		want := between(r.Events(topic), start, result.To)
		requireSame(t, want, read(r, redo, topic), "replayed "+topic)
		requireSame(t, want, read(r, loaded, topic), "loaded "+topic)
	}
}

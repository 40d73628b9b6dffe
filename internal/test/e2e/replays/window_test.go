package replays

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
	"pgcdc/record"
	"pgcdc/slot"
)

func describe(r *rig.Rig, name string) slot.Info {
	info, err := slot.Describe(r.T.Context(), r.Conn(), name)
	require.NoError(r.T, err)
	return info
}

func writeWAL(r *rig.Rig, bytes int) {
	r.SQL(fmt.Sprintf("SELECT pg_logical_emit_message(true, 'filler', repeat('x', %d))", bytes))
}

// simulation drives a window second by second. A checkpoint writes the record of
// running transactions that a server writes every 15 s.
type simulation struct {
	*rig.Rig
	slot.Window
	now time.Time
}

func (s *simulation) run(seconds, bytesPerSecond int, check func(trailing, live slot.Info)) {
	for range seconds {
		s.now = s.now.Add(tick)
		if writeWAL(s.Rig, bytesPerSecond); s.now.Sub(time.Unix(0, 0))/tick%15 == 0 {
			s.Admin("CHECKPOINT")
		}
		s.SQL("SELECT pg_replication_slot_advance('live', pg_current_wal_lsn())")
		_, err := s.Maintain(s.T.Context(), s.Conn(), s.now)
		require.NoError(s.T, err)
		// The most is held just before the next call.
		trailing, live := describe(s.Rig, s.Trailing), describe(s.Rig, s.Live)
		trailing.End, live.End = trailing.End+record.LSN(bytesPerSecond), live.End+record.LSN(bytesPerSecond)
		check(trailing, live)
	}
}

// tick stands for a second. It is long, so that the window's rests, which go by how long the
// server really took, are over by the next step on any machine.
const tick = time.Hour

func TestWindow(t *testing.T) {
	t.Parallel()
	server := rig.OwnPostgres(t, testbed.PostgresOptions{Settings: map[string]string{"max_replication_slots": "3", "autovacuum": "off"}})
	t.Run("bounds", func(t *testing.T) { testBounds(t, rig.On(t, server, nil)) })
	t.Run("pipeline", func(t *testing.T) { testWindowOfPipeline(t, rig.On(t, server, nil)) })
}

func testBounds(t *testing.T, r *rig.Rig) {
	const maxWAL = 4 << 20
	r.SQL("SELECT pg_create_logical_replication_slot('live', 'pgoutput')")
	s := &simulation{r, slot.Window{Live: "live", Trailing: "trailing", Keep: 3600 * tick, MaxWAL: maxWAL}, time.Unix(0, 0)}

	least := int64(maxWAL)
	s.run(70, maxWAL/64, func(trailing, _ slot.Info) { require.LessOrEqual(t, trailing.Held(), int64(maxWAL)) })
	s.run(70, maxWAL/64, func(trailing, _ slot.Info) {
		require.LessOrEqual(t, trailing.Held(), int64(maxWAL))
		least = min(least, int64(trailing.End-trailing.Confirmed))
	})
	assert.Greater(t, least, int64(maxWAL/3), "the window gives up no more than it must")

	s.run(1, maxWAL/8, func(_, _ slot.Info) {})
	s.run(40, maxWAL/8, func(trailing, live slot.Info) {
		require.LessOrEqual(t, trailing.Held(), max(maxWAL, live.Held()), "too fast for the bound, it holds no more than the live slot")
	})

	s.Keep, s.now = 60*tick, s.now.Add(3600*tick)
	var ends []record.LSN
	s.run(80, 100, func(trailing, live slot.Info) {
		if ends = append(ends, live.Confirmed); len(ends) > 65 {
			require.LessOrEqual(t, trailing.Confirmed, ends[len(ends)-60])
			require.GreaterOrEqual(t, trailing.Confirmed, ends[len(ends)-65])
		}
	})
	assert.LessOrEqual(t, len(s.Marks), 62)
}

func testWindowOfPipeline(t *testing.T, r *rig.Rig) {
	live, trailing := "pgcdc_"+r.Name, "pgcdc_"+r.Name+"_replay"
	replayFails := func() string {
		return r.Fails(1, "replay", "--from", r.State().Source.Since.String(), "--prefix", r.Name+"-a")
	}
	r.SQL("CREATE TABLE t (id serial PRIMARY KEY)", "SELECT pg_create_physical_replication_slot(name) FROM unnest('{one,two}'::name[]) name")
	streams := func() {
		r.SQL("INSERT INTO t DEFAULT VALUES").Sync().Equal("public.t")
	}

	r.Start().AwaitLog("the replay window is not being kept")
	streams()
	assert.Contains(t, replayFails(), "there is no replay window")

	r.Stop().SQL("SELECT pg_drop_replication_slot('one')").Start("--replay-max-wal", "1MiB")
	awaitWindow(r)
	assert.Contains(t, replayFails(), "none is free")
	r.SQL("SELECT pg_drop_replication_slot('two')")
	writeWAL(r, 2<<20)
	past := now(r)
	writeWAL(r, 2<<20)
	r.AwaitRunning("the window has moved by size", func() bool {
		r.Admin("CHECKPOINT").CatchUp()
		return describe(r, trailing).Held() <= 1<<20
	})
	assert.Greater(t, describe(r, trailing).Confirmed, past)
	assert.Contains(t, replayFails(), "is before the replay window")

	// Only the trailing slot is further behind than the server allows.
	r.Stop().Start()
	writeWAL(r, 50<<20)
	r.AwaitRunning("the live slot has moved on", func() bool {
		r.Admin("CHECKPOINT").CatchUp()
		return describe(r, live).Held() < 1<<20
	})
	r.Admin("ALTER SYSTEM SET max_slot_wal_keep_size = '16MB'").Admin("SELECT pg_reload_conf()")
	r.AwaitRunning("the window is made anew", func() bool {
		r.Admin("CHECKPOINT")
		time.Sleep(time.Second)
		info := describe(r, trailing)
		return info.Exists && !info.Invalidated && info.Held() < 16<<20
	})
	r.AwaitLog("was invalidated, so the window starts again")
	streams()

	r.Stop().Start("--replay-keep", "0")
	r.AwaitRunning("the window is gone", func() bool { return len(slots(r)) == 1 && len(r.State().Window) == 0 })
	streams()
}

func TestWindowOutlivesTheTimeoutOfIdleSlots(t *testing.T) {
	t.Parallel()
	r := rig.On(t, rig.OwnPostgres(t, testbed.PostgresOptions{}), nil)
	if r.Postgres.Version() < 18 {
		t.Skip("idle slots time out from Postgres 18 on")
	}
	r.SQL("SELECT pg_create_logical_replication_slot('live', 'pgoutput')")
	r.Admin("ALTER SYSTEM SET idle_replication_slot_timeout = '8s'").Admin("SELECT pg_reload_conf()")
	window := slot.Window{Live: "live", Trailing: "trailing", Keep: time.Hour, MaxWAL: 1 << 30}
	maintain := func() {
		_, err := window.Maintain(t.Context(), r.Conn(), time.Now())
		require.NoError(t, err)
	}
	maintain()
	start := describe(r, "trailing").Confirmed

	// A slot made later that nobody uses shows when the timeout has passed.
	r.SQL("SELECT pg_create_logical_replication_slot('unused', 'pgoutput')").Await("the unused slot is invalidated", func() bool {
		maintain()
		return describe(r.Admin("CHECKPOINT"), "unused").Invalidated
	})
	trailing := describe(r, "trailing")
	assert.False(t, trailing.Invalidated)
	assert.Equal(t, start, trailing.Confirmed)
}

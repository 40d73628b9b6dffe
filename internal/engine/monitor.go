package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"pgcdc/internal/source/postgres"
	"pgcdc/record"
	"pgcdc/record/fault"
	"pgcdc/slot"
)

const usualSilence = 30 * time.Second

// silence is how long the server may send nothing before the link counts as lost. It
// doubles with each such loss, since a huge transaction would otherwise never get through.
type silence struct{ doublings atomic.Uint32 }

func (s *silence) limit() time.Duration { return usualSilence << s.doublings.Load() }
func (s *silence) double()              { s.doublings.Add(1) }
func (s *silence) reset()               { s.doublings.Store(0) }

// monitor looks at the slot, and acknowledges what Kafka has committed. It also
// notices a shutdown of Postgres, which closes ordinary connections and then waits
// for the slot's holder to catch up or leave. So it never waits for the loop.
type monitor struct {
	db              *postgres.DB
	slot            string
	stream          *slot.Stream
	acknowledgeable func() record.LSN
	// endAtStart is where the WAL ended when the session began.
	endAtStart record.LSN
	silence    *silence
	metrics    *meters

	// The loop reads walEnd.
	walEnd atomic.Uint64
}

func (m *monitor) look(ctx context.Context) error {
	// This is read first, so it covers only commits from before the look at
	// synchronous_standby_names. Acknowledging it then cannot release a commit that
	// waits for a replica, even if that setting has just changed.
	committed := m.acknowledgeable()
	info, err := describeSlot(ctx, m.db, m.slot)
	if err != nil {
		return err
	}
	if err := refuseToStandIn(info); err != nil {
		return err
	}
	m.stream.Acknowledge(committed)
	if committed >= m.endAtStart {
		// The stream is past whatever kept the server silent.
		m.silence.reset()
		m.stream.SetSilence(usualSilence)
	}
	m.walEnd.Store(uint64(info.End))
	m.metrics.heldWAL.Set(float64(info.Held()))
	m.metrics.lagBytes.Set(float64(max(int64(info.End-info.Confirmed), 0)))
	return nil
}

// atEnd reports whether an LSN is at the end of the WAL as the monitor last saw it.
func (m *monitor) atEnd(lsn record.LSN) bool {
	end := record.LSN(m.walEnd.Load())
	return end != 0 && lsn >= end
}

func describeSlot(ctx context.Context, db *postgres.DB, name string) (slot.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	return slot.Describe(ctx, db, name)
}

// refuseToStandIn fails if holding the slot would make pgcdc a synchronous standby
// by accident. Commits would then wait for Kafka, and return before any replica has them.
func refuseToStandIn(info slot.Info) error {
	if !info.Standbys.MatchesByAccident(postgres.ApplicationName) {
		return nil
	}
	cause := fmt.Errorf("synchronous_standby_names is '%s', so pgcdc lets go of the slot rather than stand in for a replica", info.Standbys)
	return fault.Advise(cause, "name the replicas there instead of *; see pgcdc check")
}

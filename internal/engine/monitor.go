package engine

import (
	"context"
	"fmt"
	"time"

	"pgcdc/internal/source/postgres"
	"pgcdc/record"
	"pgcdc/slot"
)

// usualSilence is how long the server may send nothing before the link counts as lost.
const usualSilence = 30 * time.Second

// monitor looks at the slot, and acknowledges what Kafka has committed. It also
// notices a shutdown of Postgres, which closes ordinary connections and then
// waits for the slot's holder to catch up or leave.
func (s *session) monitor() error {
	// Read before the server's settings are. If those then let no commit wait for
	// pgcdc by accident, this acknowledgement releases none.
	published := record.LSN(s.published.Load())
	info, err := s.describeSlot(s.ctx)
	if err != nil {
		return err
	}
	if err := refuseToStandIn(info); err != nil {
		return err
	}
	s.stream.Acknowledge(published)
	if published >= s.endAtStart {
		// The stream is past whatever kept the server silent.
		s.silence.Store(int64(usualSilence))
		s.stream.SetSilence(usualSilence)
	}
	s.synchronous.Store(info.Standbys.Lists(postgres.ApplicationName))
	s.walEnd.Store(uint64(info.End))
	s.report.heldWAL.Store(info.Held())
	s.report.lagBytes.Store(max(int64(info.End-info.Confirmed), 0))
	return nil
}

func (s *session) describeSlot(ctx context.Context) (slot.Info, error) {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	return slot.Describe(ctx, s.db, s.cfg.Slot())
}

// refuseToStandIn fails if holding the slot would make pgcdc a synchronous standby
// by accident. Commits would then wait for Kafka, and return before any replica has them.
func refuseToStandIn(info slot.Info) error {
	if !info.Standbys.MatchesByAccident(postgres.ApplicationName) {
		return nil
	}
	return fmt.Errorf("synchronous_standby_names is '%s', so pgcdc lets go of the slot rather than stand in for a replica"+
		"\n  fix: name the replicas there instead of *; see pgcdc check", info.Standbys)
}

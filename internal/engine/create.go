package engine

import (
	"context"
	"log/slog"
	"time"

	"pgcdc/catalog"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/slot"
)

// createSlot makes the slot of a first start or of a recovery. The intent is
// recorded first, so that a crash on the way does not look like a gap.
func (s *session) createSlot(ctx context.Context, conn *slot.Conn) error {
	if s.recovering != nil {
		slog.Warn("recovering: making a new slot, and copying every table again", "gap", s.recovering)
		for _, name := range []string{s.cfg.Slot(), s.cfg.TrailingSlot()} {
			if err := slot.Drop(ctx, s.db, name); err != nil {
				return err
			}
		}
	}
	if !s.state.Exists() || s.recovering != nil {
		if err := s.recordIntent(ctx, conn.Server); err != nil {
			return err
		}
	}
	publication := slot.Publication(s.db.Publication)
	exists, err := publication.Check(ctx, s.db)
	switch {
	case err == nil && !exists && !s.db.Managed:
		return fatalf("publication %s does not exist\n  fix: create it, or remove the setting publication", publication)
	case err == nil && !exists:
		err = publication.Create(ctx, s.db, s.db.ServerVersion)
	}
	if err != nil {
		return err
	}
	if _, err := s.watcher.Publish(ctx); err != nil {
		return err
	}
	info, err := slot.Describe(ctx, s.db, s.cfg.Slot())
	if err != nil || info.Exists {
		return err
	}
	slog.Info("creating the slot, which waits for the transactions that are open now", "slot", s.cfg.Slot())
	return conn.Create(ctx, s.cfg.Slot())
}

func (s *session) recordIntent(ctx context.Context, server slot.Server) error {
	if err := s.fence(ctx); err != nil {
		return err
	}
	st := s.state
	if st.Exists() && s.recovering == nil {
		return errSlotFreed // another process got there first
	}
	if !st.Exists() {
		spans, err := s.kafka.Offsets(ctx, topics.Control(s.cfg.Name))
		if err != nil {
			return err
		}
		st.Source.Registry, st.Checkpoint.Control = s.schemas.location, spans[0].End
	}
	st.Source = state.Source{
		System: server.System, Database: server.Database, Timeline: server.Timeline, Registry: st.Source.Registry, Starting: true,
	}
	if err := s.saveState(); err != nil {
		return err
	}
	if err := s.emitter.Commit(ctx); err != nil {
		return err
	}
	s.recovering, s.recovered = nil, s.recovered || s.recovering != nil
	return nil
}

// beginAt starts the state at a new slot. Tables that it already has were
// published before a gap.
func (s *session) beginAt(lsn record.LSN) {
	st, start := s.state, record.Position{Commit: lsn}
	st.Source.Starting, st.Source.Since, st.Window = false, lsn, nil
	st.Checkpoint = state.Checkpoint{Next: start, Time: time.Now(), Control: st.Checkpoint.Control}
	for _, t := range st.Tables {
		if len(t.History) == 0 {
			continue
		}
		repair := catalog.Everything("there was a gap in the stream")
		t.Fingerprint, t.Forgotten, t.Copy = nil, repair.Reason, &state.Copy{Repair: repair, Started: time.Now()}
		t.Keys, t.Unsettled = nil, state.Spans{{}}
		for oid := range t.Leaves {
			t.Leaves[oid] = nil
		}
		// After a failover, LSNs can be used again.
		for i, v := range t.History {
			if start.Before(v.Position) {
				t.History[i] = new(*v)
				t.History[i].Position = start
			}
		}
		st.Touch(t)
	}
}

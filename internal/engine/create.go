package engine

import (
	"context"
	"fmt"
	"log/slog"

	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record/fault"
	"pgcdc/slot"
)

// gapRecovery is where a run stands with the one gap that --recover lets it get past.
type gapRecovery struct {
	phase recoveryPhase
	// cause is the gap, while its recovery is due.
	cause error
}

type recoveryPhase uint8

const (
	recoveryForbidden recoveryPhase = iota
	recoveryAllowed
	recoveryDue
	recoveryDone
)

// createSlot makes the slot of a first start or of a recovery. The intent is
// recorded first, so that a crash on the way does not look like a gap.
func (r *recovery) createSlot(ctx context.Context, conn *slot.Conn) error {
	if r.gap.phase == recoveryDue {
		slog.Warn("recovering: making a new slot, and comparing every table with its topic", "gap", r.gap.cause)
		for _, name := range []string{r.cfg.Slot(), r.cfg.TrailingSlot()} {
			if err := slot.Drop(ctx, r.db, name); err != nil {
				return err
			}
		}
	}
	if !r.state.Exists() || r.gap.phase == recoveryDue {
		if err := r.recordIntent(ctx, conn.Server); err != nil {
			return err
		}
	}
	publication := slot.Publication(r.db.Publication)
	exists, err := publication.Check(ctx, r.db)
	switch {
	case err == nil && !exists && !r.db.Managed:
		return fault.Permanent(fmt.Errorf("publication %s does not exist", publication), "create it, or remove the setting publication")
	case err == nil && !exists:
		err = publication.Create(ctx, r.db, r.db.ServerVersion)
	}
	if err != nil {
		return err
	}
	if err := r.watcher.Publish(ctx); err != nil {
		return err
	}
	info, err := slot.Describe(ctx, r.db, r.cfg.Slot())
	if err != nil || info.Exists {
		return err
	}
	slog.Info("creating the slot, which waits for the transactions that are open now", "slot", r.cfg.Slot())
	return conn.Create(ctx, r.cfg.Slot())
}

func (r *recovery) recordIntent(ctx context.Context, server slot.Server) error {
	if err := r.fence(ctx); err != nil {
		return err
	}
	st := r.state
	if st.Exists() && r.gap.phase != recoveryDue {
		return errSlotFreed // another process got there first
	}
	first, err := r.firstTables(ctx, server)
	if err != nil {
		return err
	}
	if !st.Exists() {
		spans, err := r.kafka.Offsets(ctx, topics.Control(r.cfg.Name))
		if err != nil {
			return err
		}
		st.Source.Registry, st.Checkpoint.Control = r.schemas.Location(), spans[0].End
	}
	st.Source = state.Source{
		System: server.System, Database: server.Database, Timeline: server.Timeline, Registry: st.Source.Registry, Starting: true,
		FirstTables: first,
	}
	if err := r.writer.CommitNow(); err != nil {
		return err
	}
	if r.gap.phase == recoveryDue {
		*r.gap = gapRecovery{phase: recoveryDone}
	}
	return nil
}

// firstTables finds the tables of a server that were there at the pipeline's first start.
func (r *recovery) firstTables(ctx context.Context, server slot.Server) (*state.OIDs, error) {
	source := r.state.Source
	switch {
	case !r.state.Exists():
		return r.watcher.PresentTables(ctx)
	case source.System != server.System || source.Database != server.Database:
		return state.NewOIDs(nil), nil // the same OIDs are other tables here
	}
	return source.FirstTables, nil
}

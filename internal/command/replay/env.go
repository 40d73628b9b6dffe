package replay

import (
	"context"
	"errors"
	"fmt"
	"time"

	"pgcdc/emit/kafka"
	"pgcdc/internal/command/control"
	"pgcdc/internal/config"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/pointintime"
	"pgcdc/internal/store/state"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// Env is what the commands work with.
type Env struct {
	Config *config.Config
	Kafka  *kafka.Client
	// Release is pgcdc's version.
	Release string
	// Progress is told now and then how much of the work is done, from 0 to 1.
	Progress func(share float64)
}

// deselects reports whether the present settings leave a table out.
func (e *Env) deselects(name record.Table) bool {
	return len(e.Config.Tables) > 0 && !e.Config.Selects(name)
}

// caughtUp returns the live pipeline's state: if it is running, once it has
// published all that has been committed by now.
func (e *Env) caughtUp(ctx context.Context, db *postgres.DB) (*state.State, error) {
	began := time.Now()
	st, err := control.NewClient(e.Config, e.Kafka, db).CatchUp(ctx)
	if errors.Is(err, control.ErrNotRunning) {
		return state.Load(ctx, e.Kafka, e.Config.Name)
	}
	if err == nil && st.Checkpoint.Time.Before(began) {
		st.Checkpoint.Time = began // Postgres's clock may lag ours
	}
	return st, err
}

// lastPublished is the greatest LSN up to which every table is published.
func lastPublished(st *state.State) record.LSN { return max(st.Checkpoint.Resume().Commit, 1) - 1 }

// requirePublished fails for a point in time that the topics have not reached.
func requirePublished(st *state.State, point pointintime.Point) error {
	c := st.Checkpoint
	if point.LSN <= c.Resume().Commit && !point.Time.After(c.Time) {
		return nil
	}
	return fault.Advise(fmt.Errorf("%s is past what the pipeline has published, which ends at %s (%s)", point, c.Resume().Commit, c.Time.UTC().Format(time.RFC3339)),
		"choose an earlier point, or let the pipeline catch up")
}

// through is the last LSN of a range that ends at point, or at the latest position if point is nil.
func through(ctx context.Context, st *state.State, h *pointintime.History, point *pointintime.Point) (record.LSN, error) {
	if point == nil {
		return lastPublished(st), nil
	}
	if err := requirePublished(st, *point); err != nil {
		return 0, err
	}
	lsn, err := h.Through(ctx, *point)
	return min(lsn, lastPublished(st)), err
}

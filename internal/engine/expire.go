package engine

import (
	"context"
	"log/slog"
	"time"

	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/slot"
)

// expirer has gone tables removed from the state once nothing can need them.
type expirer struct {
	cfg       *config.Config
	db        *postgres.DB
	kafka     *kafka.Client
	events    chan<- event
	restUntil time.Time
}

// expire never fails: like the replay window, this is not worth the live stream.
func (e *expirer) expire(ctx context.Context) error {
	if time.Now().Before(e.restUntil) {
		return nil
	}
	if err := e.reportEmpty(ctx); err != nil && ctx.Err() == nil {
		slog.Warn("gone tables stay in the state for now", "error", err)
	}
	return nil
}

func (e *expirer) reportEmpty(ctx context.Context) error {
	horizon, err := e.horizon(ctx)
	reply := make(chan map[record.Table][]string, 1)
	if err != nil || !send(ctx, e.events, expiredAsked{horizon, reply}) {
		return err
	}
	expired := <-reply
	// Thousands of gone tables may keep their records, and each costs a read.
	defer func() { e.restUntil = time.Now().Add(time.Duration(len(expired)) * time.Second) }()
	for name, topicNames := range expired {
		held, err := e.anyHoldsRecords(ctx, topicNames)
		if err != nil {
			return err
		}
		if !held {
			send(ctx, e.events, tableEmptied{name, horizon})
		}
	}
	return nil
}

// horizon is the LSN before which neither the stream nor a replay reads again.
func (e *expirer) horizon(ctx context.Context) (record.LSN, error) {
	live, err := describeSlot(ctx, e.db, e.cfg.Slot())
	if err != nil {
		return 0, err
	}
	trailing, err := slot.Describe(ctx, e.db, e.cfg.TrailingSlot())
	if trailing.Exists && !trailing.Invalidated {
		return min(live.Confirmed, trailing.Confirmed), err
	}
	return live.Confirmed, err
}

func (e *expirer) anyHoldsRecords(ctx context.Context, names []string) (bool, error) {
	for _, name := range names {
		if held, err := topics.HoldsRecords(ctx, e.kafka, name); held || err != nil {
			return held, err
		}
	}
	return false, nil
}

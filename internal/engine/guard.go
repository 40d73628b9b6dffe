package engine

import (
	"context"
	"log/slog"
	"time"

	"pgcdc/internal/config"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/source/postgres"
	"pgcdc/slot"
)

// guardWrites stands in for the watcher while no session has one, as when Kafka
// is down: a published table that loses its replica identity refuses UPDATEs.
func guardWrites(ctx context.Context, cfg *config.Config, phase func() sessionPhase) {
	for cfg.Publication == "" && sleep(ctx, cfg.WatchEvery) {
		if phase() == streaming {
			continue
		}
		if err := unpublishUnsafe(ctx, cfg, phase); err != nil {
			slog.Debug("the published tables cannot be looked at", "error", err)
		}
	}
}

func unpublishUnsafe(ctx context.Context, cfg *config.Config, phase func() sessionPhase) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	db, err := postgres.Open(ctx, cfg)
	if err != nil {
		return err
	}
	defer db.Close()
	info, err := slot.Describe(ctx, db, cfg.Slot())
	if err != nil {
		return err
	}
	// Another process that holds the slot has a watcher of its own.
	if !info.Exists || info.Active && phase() == connecting {
		watch.StandDown()
		return nil
	}
	return watch.UnpublishUnsafe(ctx, cfg, db)
}

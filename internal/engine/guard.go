package engine

import (
	"context"
	"log/slog"
	"time"

	"pgcdc/internal/engine/watch"
	"pgcdc/internal/source/postgres"
	"pgcdc/slot"
)

// guardWrites stands in for the watcher while no session has one, as when Kafka
// is down: a published table that loses its replica identity refuses UPDATEs.
func (p *Pipeline) guardWrites(ctx context.Context) {
	for p.cfg.Publication == "" && sleep(ctx, p.cfg.WatchEvery) {
		if p.watching.Load() {
			continue
		}
		if err := p.unpublishUnsafe(ctx); err != nil {
			slog.Debug("the published tables cannot be looked at", "error", err)
		}
	}
}

func (p *Pipeline) unpublishUnsafe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	db, err := postgres.Open(ctx, p.cfg)
	if err != nil {
		return err
	}
	defer db.Close()
	// Another process that holds the slot has a watcher of its own.
	if info, err := slot.Describe(ctx, db, p.cfg.Slot()); err != nil || !info.Exists || info.Active && !p.holding.Load() {
		if err == nil {
			watch.StandDown()
		}
		return err
	}
	return watch.UnpublishUnsafe(ctx, p.cfg, db)
}

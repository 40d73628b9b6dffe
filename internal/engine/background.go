package engine

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"pgcdc/internal/store/state"
	"pgcdc/slot"
)

// startBackground starts what runs beside the loop. Each ends with the session.
func (s *session) startBackground() {
	s.every(time.Second, s.monitor)
	s.every(s.cfg.WatchEvery, s.watch)
	s.every(s.cfg.WatchEvery, s.watchTopics)
	s.every(s.cfg.WatchEvery, s.expirer())
	s.every(time.Second, s.windowKeeper())
	next := s.state.Checkpoint.Control
	s.background.Go(func() { s.fail(s.followRequests(next)) })
	s.background.Go(func() {
		select {
		case <-s.stream.Failed():
			s.fail(explainStream(s.stream.Err()))
		case <-s.ctx.Done():
		}
	})
}

func (s *session) every(period time.Duration, work func() error) {
	s.background.Go(func() {
		for again := true; again; again = sleep(s.ctx, period) {
			if err := work(); err != nil {
				s.fail(err)
			}
		}
	})
}

func (s *session) watch() error {
	ctx, cancel := context.WithTimeout(s.ctx, 10*time.Minute)
	defer cancel()
	exists, err := slot.Publication(s.db.Publication).Check(ctx, s.db)
	if err != nil {
		return err
	}
	if !exists {
		return state.Gap("publication %s has been dropped", s.db.Publication)
	}
	if err := s.watcher.Poll(ctx); err != nil {
		return err
	}
	s.watched.Store(true)
	s.report.polls.Add(1)
	s.wakeLoop()
	return nil
}

// windowKeeper never fails: the replay window is not worth the live stream.
func (s *session) windowKeeper() func() error {
	window := &slot.Window{
		Live: s.cfg.Slot(), Trailing: s.cfg.TrailingSlot(),
		Keep: s.cfg.Replay.Keep, MaxWAL: int64(s.cfg.Replay.MaxWAL), Marks: slices.Clone(s.state.Window),
	}
	var retryAt time.Time
	return func() error {
		if time.Now().Before(retryAt) {
			return nil
		}
		changed, err := window.Maintain(s.ctx, s.db, time.Now().UTC())
		if err != nil && s.ctx.Err() == nil {
			slog.Warn("the replay window is not being kept; the stream goes on", "error", err)
			retryAt = time.Now().Add(15 * time.Second)
		}
		if marks := slices.Clone(window.Marks); changed {
			s.post(func() error {
				s.state.Window = marks
				return nil
			})
		}
		return nil
	}
}

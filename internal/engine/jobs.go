package engine

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"pgcdc/catalog"
	"pgcdc/internal/engine/backfill"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
)

// running is a job that the loop still wants.
type running struct {
	cancel context.CancelFunc
	// work is what the job is for: a *state.Copy, a *state.Range or a shortWork.
	work any
}

// shortWork has connections of its own, so that long copies do not starve it.
type shortWork uint8

const (
	readKeys shortWork = iota
	pollRows

	maxShortJobs = 2
)

// startJobs starts what the tables' state calls for, as far as there are workers.
func (s *session) startJobs() {
	now := time.Now()
	for _, t := range s.ordered {
		if t.Copy == nil && len(t.Keys) == 0 && t.poll == nil {
			continue
		}
		if t.Fingerprint == nil || len(t.Problems) > 0 || !t.settings.Made(t.History.Latest()) || now.Before(t.retryJob) {
			continue
		}
		if len(t.Keys) > 0 {
			s.start(t, readKeys, func(source *backfill.Source) backfill.Job { return backfill.Keys(source, t.Keys) })
		}
		if t.poll != nil && t.Copy == nil {
			s.startPoll(t, now)
		}
		if t.Copy != nil {
			s.startCopy(t)
		}
	}
}

func (s *session) startPoll(t *table, now time.Time) {
	if t.poll.Reconcile > 0 && now.Sub(t.Poll.Reconciled) >= t.poll.Reconcile {
		s.schedule(t, catalog.Everything(reasonPeriodic))
	} else if !now.Before(t.nextPoll) {
		s.start(t, pollRows, func(source *backfill.Source) backfill.Job {
			t.nextPoll = now.Add(t.poll.Every)
			return backfill.Poll(source, t.Table, t.lookback)
		})
	}
}

func (s *session) startCopy(t *table) {
	c := t.Copy
	if c.Cut == nil || len(c.Ranges) == 0 {
		s.start(t, c, func(source *backfill.Source) backfill.Job {
			if c.Cut == nil {
				return backfill.Plan(source, c, s.cfg.Snapshot.Workers)
			}
			return backfill.Sweep(source, t.Table)
		})
	}
	for _, r := range c.Ranges {
		s.start(t, r, func(source *backfill.Source) backfill.Job { return rangeJob(source, t, r) })
	}
}

func rangeJob(source *backfill.Source, t *table, r *state.Range) backfill.Job {
	switch {
	case t.poll != nil:
		t.Copy.Rows = 0
		return backfill.Poll(source, t.Table, t.lookback)
	case len(t.mapping.Key) == 0:
		t.Copy.Rows = 0
		return backfill.Log(source)
	}
	return backfill.Range(source, t.Copy, r)
}

func (s *session) workers(work any) (busy *int, limit int) {
	if _, short := work.(shortWork); short {
		return &s.reading, maxShortJobs
	}
	return &s.copying, s.cfg.Snapshot.Workers
}

// start starts a job for some work, unless one has it or no worker is free.
func (s *session) start(t *table, work any, newJob func(*backfill.Source) backfill.Job) {
	busy, limit := s.workers(work)
	if *busy >= limit {
		return
	}
	for _, r := range t.running {
		if r.work == work {
			return
		}
	}
	job := newJob(&backfill.Source{
		Env: &s.jobs, Mapping: t.mapping, Codec: t.route.Codec, Fingerprint: t.Fingerprint, Poll: t.poll, Published: s.commits.openDone,
	})
	ctx, cancel := context.WithCancel(s.ctx)
	t.running[job], s.commits.wanted = &running{cancel, work}, true
	*busy++
	s.background.Go(func() {
		if err := job.Run(ctx); err != nil && ctx.Err() == nil {
			s.post(func() error { return s.jobFailed(t, job, err) })
		}
	})
}

// jobFailed has a job tried again later. One table's trouble must not stop the
// others, and the monitor notices if it is the server's.
func (s *session) jobFailed(t *table, job backfill.Job, err error) error {
	if t.running[job] == nil {
		return nil
	}
	s.stopJob(t, job)
	if errors.Is(err, backfill.ErrChanged) || postgres.Busy(err) {
		slog.Info("a read waits for a migration", "table", t.Name, "reason", err)
		t.retryJob = time.Now().Add(time.Second)
		return nil
	}
	slog.Warn("a read failed, and will be tried again", "table", t.Name, "error", err)
	t.Failure, t.retryJob = err.Error(), time.Now().Add(5*time.Second)
	s.touch(t)
	return nil
}

// stopJob drops a job that has not finished. Its steps that are still on their
// way are ignored, and its work starts again from the state.
func (s *session) stopJob(t *table, job backfill.Job) {
	if t.poll != nil {
		t.lookback = &backfill.Lookback{}
	}
	s.endJob(t, job)
}

func (s *session) endJob(t *table, job backfill.Job) {
	r := t.running[job]
	r.cancel()
	busy, _ := s.workers(r.work)
	*busy--
	delete(t.running, job)
	if t.log != nil && t.log.job == job {
		t.log = nil
	}
}

func (s *session) stopJobs(t *table) {
	for job := range t.running {
		s.stopJob(t, job)
	}
}

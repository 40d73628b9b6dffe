package backfill

import (
	"context"
	"sync"

	"golang.org/x/time/rate"

	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/commit"
	"pgcdc/record"
)

// maxShortJobs is the number of workers for polls and for reads of single keys. They
// are apart from snapshot.workers, so that long snapshots do not starve them.
const maxShortJobs = 2

// Scheduler runs the jobs of all tables on a bounded number of workers. Its methods,
// and those of its queues, are for the loop's goroutine.
type Scheduler struct {
	ctx         context.Context
	writer      *commit.Writer
	tools       *tools
	long, short workers
	failures    chan Failure
	goroutines  sync.WaitGroup
}

type workers struct{ busy, limit int }

// Failure is a job that ended with an error. Pass it to its table's [Queue.Fail].
type Failure struct {
	Table record.Table
	job   job
	err   error
}

// NewScheduler makes a scheduler whose jobs end with ctx.
func NewScheduler(ctx context.Context, cfg *config.Config, db *postgres.DB, client *kafka.Client, writer *commit.Writer) *Scheduler {
	limiter := rate.NewLimiter(rate.Inf, 0)
	if rows := cfg.Snapshot.Rate; rows > 0 {
		limiter = rate.NewLimiter(rate.Limit(rows), max(rows/4, 1))
	}
	return &Scheduler{
		ctx: ctx, writer: writer, failures: make(chan Failure),
		long: workers{limit: cfg.Snapshot.Workers}, short: workers{limit: maxShortJobs},
		tools: &tools{db: db, kafka: client, watermarks: postgres.NewWatermarks[*Step](), rate: limiter, wake: make(chan struct{}, 1)},
	}
}

// Claim returns the step that a logical message stands for, if it is one of this scheduler's.
func (s *Scheduler) Claim(prefix, content string) (*Step, bool) {
	return s.tools.watermarks.Claim(prefix, content)
}

// Failures delivers the jobs that have failed.
func (s *Scheduler) Failures() <-chan Failure { return s.failures }

// RowsReady signals that [Queue.NextKeyless] has rows for some table.
func (s *Scheduler) RowsReady() <-chan struct{} { return s.tools.wake }

// Wait returns once the context has ended every job.
func (s *Scheduler) Wait() { s.goroutines.Wait() }

func (s *Scheduler) workersFor(t task) *workers {
	if t.kind == readKeys || t.kind == pollRows {
		return &s.short
	}
	return &s.long
}

func (s *Scheduler) run(table record.Table, j job) context.CancelFunc {
	ctx, cancel := context.WithCancel(s.ctx)
	s.goroutines.Go(func() {
		if err := j.Run(ctx); err != nil && ctx.Err() == nil {
			select {
			case s.failures <- Failure{table, j, err}:
			case <-ctx.Done():
			}
		}
	})
	return cancel
}

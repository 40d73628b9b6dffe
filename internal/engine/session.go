package engine

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"pgcdc/decode"
	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/engine/backfill"
	"pgcdc/internal/engine/toast"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
	"pgcdc/record"
	"pgcdc/slot"
)

// session is one hold of the slot, from a recovery to the next error. Only the
// loop's goroutine touches it, but for what a comment says otherwise.
type session struct {
	*Pipeline
	// ctx ends with the session's first error. A request to stop ends it only
	// after the last commit has had its time.
	ctx        context.Context
	fail       context.CancelCauseFunc
	background sync.WaitGroup

	db         *postgres.DB
	kafka      *kafka.Client
	stream     *slot.Stream
	emitter    *emit.Emitter
	decoder    decode.Decoder
	watermarks *postgres.Watermarks
	watcher    *watch.Watcher
	jobs       backfill.Env
	cache      *toast.Cache

	state   *state.State
	topics  map[string]*kafka.Topic
	tables  map[record.Table]*table
	ordered []*table
	waiting map[*table]bool // those with rows to publish

	// resumed is the checkpoint's position at recovery. Every change before
	// position is published or waiting in its table.
	resumed, position record.Position
	backlog           bool
	commits           commits
	copied            []record.Change // reused for each step
	copying, reading  int             // running jobs, long and short

	// The monitor reads these. published is the LSN that it may acknowledge, and
	// endAtStart where the WAL ended when the session began.
	published  atomic.Uint64
	endAtStart record.LSN

	// Written by other goroutines.
	inbox   chan func() error
	wake    chan struct{}
	walEnd  atomic.Uint64
	watched atomic.Bool // the watcher's first poll is done
	// synchronous says that commits wait for pgcdc, so that it must not wait for them to be visible.
	synchronous atomic.Bool
}

// stopGrace is how long the last commit may take after a request to stop.
const stopGrace = 10 * time.Second

func (p *Pipeline) runSession(stop context.Context) (err error) {
	s := &session{
		Pipeline: p, watermarks: postgres.NewWatermarks(), cache: toast.NewCache(),
		topics: map[string]*kafka.Topic{}, tables: map[record.Table]*table{}, waiting: map[*table]bool{},
		inbox: make(chan func() error), wake: make(chan struct{}, 1),
	}
	s.ctx, s.fail = context.WithCancelCause(context.WithoutCancel(stop))
	defer s.close()
	defer context.AfterFunc(stop, func() {
		sleep(s.ctx, stopGrace)
		s.fail(stop.Err())
	})()

	if err := s.recover(stop); err != nil {
		return err
	}
	s.jobs = backfill.Env{DB: s.db, Kafka: s.kafka, Watermarks: s.watermarks, Rate: rowLimiter(s.cfg.Snapshot.Rate), Wake: s.wakeLoop}
	if err := s.loadTables(); err != nil {
		return err
	}
	slog.Info("streaming", "slot", s.cfg.Slot(), "from", s.state.Checkpoint.Resume())
	s.startBackground()
	p.watching.Store(true)
	defer p.watching.Store(false)
	if err = s.loop(stop); err != nil && s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	if err == nil {
		_ = s.monitor() // without it, Postgres only keeps the last commit's WAL until the next start
	}
	return err
}

func rowLimiter(rowsPerSecond int) *rate.Limiter {
	if rowsPerSecond == 0 {
		return rate.NewLimiter(rate.Inf, 0)
	}
	return rate.NewLimiter(rate.Limit(rowsPerSecond), max(rowsPerSecond/4, 1))
}

// close lets go of the slot first, since Postgres's shutdown may be waiting for it.
func (s *session) close() {
	s.fail(context.Canceled)
	if s.stream != nil {
		s.stream.Close()
		s.holding.Store(false)
	}
	if s.kafka != nil {
		s.kafka.Close()
	}
	s.background.Wait()
	if s.db != nil {
		go s.db.Close() // a connection to a silent server is slow to close
	}
}

// post has the loop call apply, from another goroutine.
func (s *session) post(apply func() error) {
	select {
	case s.inbox <- apply:
	case <-s.ctx.Done():
	}
}

func (s *session) wakeLoop() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

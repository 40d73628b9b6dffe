package engine

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"pgcdc/emit/registry"
	"pgcdc/internal/config"
	"pgcdc/internal/store/state"
	"pgcdc/slot"
)

// Options are what a run needs beside its settings.
type Options struct {
	// Release is pgcdc's version.
	Release string
	// Recover mends one gap with a new slot and a copy of every table.
	Recover bool
	// Preflight is called, again after any outage, until it has passed once.
	Preflight func(context.Context) error
}

// Pipeline is what outlives the sessions of a run.
type Pipeline struct {
	cfg     *config.Config
	options Options
	states  *state.Reader
	schemas *schemas
	report  report

	checked bool
	// recovering is the gap that the next session is to mend, and recovered says
	// that one has been.
	recovering error
	recovered  bool
	// silence is the time.Duration for which the server may send nothing.
	silence atomic.Int64
	// progressed is when the loop last went round, in Unix nanoseconds, or 0.
	progressed atomic.Int64
	// holding says that a session has the slot, and watching that it polls the catalog.
	holding, watching atomic.Bool
}

// New prepares a pipeline. It does no I/O.
func New(cfg *config.Config, options Options) (*Pipeline, error) {
	schemas, err := newSchemas(cfg)
	if err != nil {
		return nil, err
	}
	p := &Pipeline{cfg: cfg, options: options, states: state.NewReader(cfg.Name), schemas: schemas}
	p.silence.Store(int64(usualSilence))
	return p, nil
}

// Registry is the built-in registry, which is empty if another is configured.
func (p *Pipeline) Registry() *registry.Builtin { return &p.schemas.builtin }

// stallAfter is how long the loop or a commit may stand still.
const stallAfter = 10 * time.Second

// Ready reports whether the slot is held and the stream is moving.
func (p *Pipeline) Ready() bool { return time.Since(time.Unix(0, p.progressed.Load())) < stallAfter }

// Run publishes until ctx ends, and waits out every outage. It returns only the
// errors that waiting cannot heal.
func (p *Pipeline) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go p.guardWrites(ctx)
	pause := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 2, MaxInterval: 5 * time.Second}
	for {
		started := time.Now()
		err := p.runSession(ctx)
		p.progressed.Store(0)
		isGap := errors.Is(err, state.ErrGap)
		switch {
		case err == nil || ctx.Err() != nil && !permanent(err):
			return nil
		case errors.Is(err, errSlotFreed):
			continue
		case isGap && p.options.Recover && !p.recovered && p.recovering == nil:
			p.recovering = err
			continue
		case permanent(err):
			return err
		case errors.Is(err, slot.ErrSilent):
			p.silence.Store(2 * p.silence.Load()) // it may be busy with a huge transaction, which would never get through
		}
		if time.Since(started) > time.Minute {
			pause.Reset()
		}
		wait := pause.NextBackOff()
		p.report.recoveries.Add(1)
		slog.Warn("waiting to recover", "error", err, "retry_in", wait.Round(time.Millisecond))
		if !sleep(ctx, wait) {
			return nil
		}
	}
}

func sleep(ctx context.Context, d time.Duration) (slept bool) {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

package engine

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"pgcdc/emit/registry"
	"pgcdc/internal/config"
	"pgcdc/internal/store/schemas"
	"pgcdc/internal/store/state"
	"pgcdc/slot"
)

// Options are what a run needs beside its settings.
type Options struct {
	// Release is pgcdc's version.
	Release string
	// Recover gets past one gap with a new slot and a repair of every table.
	Recover bool
	// Preflight is called, again after any outage, until it has passed once.
	Preflight func(context.Context) error
}

// Pipeline is what outlives the sessions of a run.
type Pipeline struct {
	cfg           *config.Config
	release       string
	states        *state.Reader
	schemas       *schemas.Registrar
	metrics       *meters
	preflight     preflight
	gap           gapRecovery
	silence       silence
	ranges        slot.Ranges
	notedPrefixes map[string]bool
	// phase holds the present session's sessionPhase, for the guard of writes.
	phase   atomic.Uint32
	started atomic.Bool
}

// New prepares a pipeline. It does no I/O.
func New(cfg *config.Config, options Options) (*Pipeline, error) {
	registrar, err := schemas.New(cfg)
	if err != nil {
		return nil, err
	}
	p := &Pipeline{
		cfg: cfg, release: options.Release, states: state.NewReader(cfg.Name), schemas: registrar,
		metrics: newMeters(), notedPrefixes: map[string]bool{}, preflight: preflight{check: options.Preflight},
	}
	if options.Recover {
		p.gap.phase = recoveryAllowed
	}
	return p, nil
}

// Registry is the built-in registry, which is empty if another is configured.
func (p *Pipeline) Registry() *registry.Builtin { return p.schemas.Builtin() }

// Started reports whether the process has streamed or stood by. It has then passed its checks, and has the schemas.
func (p *Pipeline) Started() bool { return p.started.Load() }

// Ready reports whether the slot is held and the stream is moving.
func (p *Pipeline) Ready() bool { return p.metrics.ready() }

// Behind reports whether the slot has a large backlog.
func (p *Pipeline) Behind() bool { return p.metrics.lagBytes.Get() > slot.BacklogBytes }

// WriteMetrics writes the pipeline's metrics for Prometheus.
func (p *Pipeline) WriteMetrics(w io.Writer) { p.metrics.set.WritePrometheus(w) }

// Run publishes until ctx ends, and waits out every outage. It returns only the
// errors that waiting cannot heal.
func (p *Pipeline) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go guardWrites(ctx, p.cfg, func() sessionPhase { return sessionPhase(p.phase.Load()) })
	pause := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.3, Multiplier: 2, MaxInterval: 5 * time.Second}
	for {
		started := time.Now()
		err := p.runSession(ctx)
		p.metrics.progressed.Store(0)
		switch {
		case err == nil || ctx.Err() != nil && !permanent(err):
			return nil
		case errors.Is(err, errSlotFreed):
			continue
		case needsNewSlot(err) && p.gap.phase == recoveryAllowed:
			p.gap = gapRecovery{recoveryDue, err}
			continue
		case permanent(err):
			return err
		case errors.Is(err, slot.ErrSilent):
			p.silence.double()
		}
		if time.Since(started) > time.Minute {
			pause.Reset()
		}
		wait := pause.NextBackOff()
		p.metrics.recoveries.Inc()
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

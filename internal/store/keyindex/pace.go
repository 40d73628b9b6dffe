package keyindex

import (
	"context"
	"time"

	"golang.org/x/time/rate"
)

const (
	// sharedWork is how much of each second the readers of all indexes may work, while they share.
	sharedWork = 600 * time.Millisecond
	// workAtOnce is how long one of them works between two rests.
	workAtOnce = 2 * time.Millisecond
)

func newPace() *rate.Limiter { return rate.NewLimiter(rate.Limit(sharedWork), int(2*workAtOnce)) }

// Share has indexes built at a pace that leaves the processors to others, or at full speed.
func (s *Store) Share(share bool) { s.sharing.Store(share) }

// pacer is one goroutine's account of its work.
type pacer struct {
	store *Store
	steps int
	since time.Time
}

// step is called after each small piece of work, and may rest.
func (p *pacer) step(ctx context.Context) error {
	const lookEvery = 64
	p.steps++
	if p.steps%lookEvery != 0 || !p.store.sharing.Load() || time.Since(p.since) < workAtOnce {
		return nil
	}
	err := p.store.pace.WaitN(ctx, int(min(time.Since(p.since), 2*workAtOnce)))
	p.since = time.Now()
	return err
}

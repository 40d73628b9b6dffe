package lane

import (
	"context"
	"sync"
)

// Set is all the lanes of one session. It is for the loop's goroutine.
type Set struct {
	ctx   context.Context
	store store

	busy map[*Lane]bool
	// ready lanes can go on at once, and queued ones when it is their turn.
	ready, queued []*Lane
	woken         chan *Lane
	workers       sync.WaitGroup
}

// NewSet makes a set whose work ends with ctx, and whose rows may go to a folder.
func NewSet(ctx context.Context, dir string) *Set {
	return &Set{ctx: ctx, store: store{dir: dir, budget: budgetBytes}, busy: map[*Lane]bool{}, woken: make(chan *Lane)}
}

// NewLane makes an empty lane. takeRows is called whenever rows come first in it; see [Lane.Rows].
func (s *Set) NewLane(name string, takeRows func() error) *Lane {
	return &Lane{set: s, name: name, takeRows: takeRows}
}

// Idle reports whether no lane has anything to do.
func (s *Set) Idle() bool { return len(s.busy) == 0 }

// Queued reports whether a lane is waiting for its turn.
func (s *Set) Queued() bool { return len(s.queued) > 0 }

// Woken delivers the lanes whose work has ended. Pass each to [Set.Wake].
func (s *Set) Woken() <-chan *Lane { return s.woken }

// Wake has a lane go on in the next [Set.Run].
func (s *Set) Wake(l *Lane) { s.ready = append(s.ready, l) }

// Run lets the ready lanes go on, and gives each queued one a turn while there is room.
// After an error the failed lane keeps its entries, and the set must not be run again.
func (s *Set) Run(hasRoom func() bool) error {
	for len(s.ready) > 0 {
		if err := pop(&s.ready).run(); err != nil {
			return err
		}
	}
	for turns := len(s.queued); turns > 0 && hasRoom(); turns-- {
		if err := pop(&s.queued).run(); err != nil {
			return err
		}
	}
	s.store.spill()
	return nil
}

func pop(lanes *[]*Lane) *Lane {
	first := (*lanes)[0]
	*lanes = (*lanes)[1:]
	return first
}

func (s *Set) start(l *Lane, work func()) {
	s.workers.Go(func() {
		work()
		select {
		case s.woken <- l:
		case <-s.ctx.Done():
		}
	})
}

// Full is not nil while rows are past their budget and cannot go to disk. No more should be parked then.
func (s *Set) Full() error { return s.store.full }

// Parked is the size of all parked rows.
func (s *Set) Parked() (memory, disk int64) { return s.store.memory, s.store.disk }

// Close returns once the context has ended all work. Nothing may be called after it.
func (s *Set) Close() {
	s.workers.Wait()
	for l := range s.busy {
		if l.stop != nil {
			l.stop()
		}
	}
	s.store.close()
}

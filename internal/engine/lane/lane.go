package lane

import (
	"context"
	"errors"
	"iter"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"pgcdc/catalog"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// Lane is a queue of rows and tasks, and the coroutine that works through it.
type Lane struct {
	set *Set
	// name says in the log whose lane it is.
	name string
	// takeRows deals with some of the rows that come first, and drops them.
	takeRows func() error

	entries []entry
	sources sources

	// resume and stop are nil unless the coroutine exists, and suspend unless it is running.
	resume  func() (work func(), suspended bool)
	stop    func()
	suspend func(work func()) (resumed bool)
	err     error

	wait Wait
}

// entry is a task, or a run of rows.
type entry struct {
	at   record.Origin
	task func() error
	rows *run
	// passed says that the task has nothing more to do that the stream would have to send again.
	passed bool
}

// Wait is what a lane last had to wait for. It is zero while the lane is idle.
type Wait struct {
	For string
	// Failure is the last error of work that is being tried again.
	Failure string
	// Busy is when the lane was last idle, and Blocked when the present wait began, if it has not ended.
	Busy, Blocked time.Time
}

// String ends the words "it waits for".
func (w Wait) String() string {
	if w.Failure == "" {
		return w.For
	}
	return w.For + ": " + w.Failure
}

// Idle reports whether the lane has nothing to do.
func (l *Lane) Idle() bool { return len(l.entries) == 0 }

// Current is the place of the entry that the lane is at, if it has any.
func (l *Lane) Current() (at record.Origin, busy bool) {
	if l.Idle() {
		return at, false
	}
	return l.entries[0].at, true
}

// Resume is the place from which the stream must send the lane's entries again after a crash, if it must.
func (l *Lane) Resume() (at record.Origin, needed bool) {
	for _, e := range l.entries {
		if !e.passed {
			return e.at, true
		}
	}
	return at, false
}

// Pass lets the checkpoint go past the task that calls it, before that has ended.
func (l *Lane) Pass() { l.entries[0].passed = true }

// Waiting says what the lane waits for.
func (l *Lane) Waiting() Wait { return l.wait }

// Do adds a task.
func (l *Lane) Do(at record.Origin, task func() error) { l.add(entry{at: at, task: task}) }

func (l *Lane) add(e entry) {
	l.entries = append(l.entries, e)
	if !l.set.busy[l] {
		l.wait.Busy = time.Now()
		l.set.busy[l], l.set.ready = true, append(l.set.ready, l)
	}
}

func (l *Lane) dropFirst() {
	l.entries[0] = entry{}
	l.entries = l.entries[1:]
}

// run lets the coroutine go on until it waits, or has emptied the lane.
func (l *Lane) run() error {
	if l.resume == nil {
		l.resume, l.stop = iter.Pull(l.work)
	}
	work, suspended := l.resume()
	switch {
	case !suspended:
		l.resume, l.stop, l.sources, l.wait = nil, nil, sources{}, Wait{}
		delete(l.set.busy, l)
	case work == nil:
		l.set.queued = append(l.set.queued, l)
	default:
		l.set.start(l, work)
	}
	return l.err
}

func (l *Lane) work(suspend func(func()) bool) {
	l.suspend = suspend
	for !l.Idle() && l.err == nil {
		if task := l.entries[0].task; task == nil {
			l.err = l.takeRows()
		} else if l.err = task(); l.err == nil {
			l.dropFirst()
		}
	}
	l.suspend = nil
}

// Await runs work on another goroutine, and returns its error. what ends the words "it waits for".
// The work must not use what belongs to the loop. Before the loop has begun, it simply runs.
func (l *Lane) Await(what string, work func(context.Context) error) error {
	if l.suspend == nil {
		return work(l.set.ctx)
	}
	if l.wait.Failure == "" { // a retry is one wait
		l.wait.For, l.wait.Blocked = what, time.Now()
		defer func() { l.wait.Blocked = time.Time{} }()
	}
	var err error
	if !l.suspend(func() { err = work(l.set.ctx) }) {
		return context.Canceled
	}
	return err
}

// Insist is [Lane.Await] for work that is tried again as by [Lane.Retry].
func (l *Lane) Insist(what string, work func(context.Context) error) error {
	return l.Retry(what, func() error { return l.Await(what, work) })
}

// Retry tries until it succeeds, or its error is permanent or a [catalog.Problem]. An outage of
// what one table needs must not end the session of all. Before the loop has begun, it tries once.
func (l *Lane) Retry(what string, attempt func() error) error {
	pause := &backoff.ExponentialBackOff{InitialInterval: 100 * time.Millisecond, Multiplier: 2, MaxInterval: 5 * time.Second}
	defer func() { l.wait.Failure, l.wait.Blocked = "", time.Time{} }()
	for since := time.Now(); ; {
		err := attempt()
		if err == nil || l.suspend == nil || l.set.ctx.Err() != nil || fault.IsPermanent(err) || errors.As(err, new(catalog.Problem)) {
			return err
		}
		slog.Warn("waiting for "+what, "table", l.name, "error", err)
		l.wait.For, l.wait.Failure, l.wait.Blocked = what, fault.OneLine(err), since
		if err := Receive(l, what, time.After(pause.NextBackOff())); err != nil {
			return err
		}
	}
}

// Receive has a lane wait for a channel.
func Receive[T any](l *Lane, what string, from <-chan T) error {
	return l.Await(what, func(ctx context.Context) error {
		select {
		case <-from:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// Turn returns once the other lanes have had their turn, and the open transaction has room.
// Call it before each piece of a large output.
func (l *Lane) Turn() error {
	if !l.suspend(nil) {
		return context.Canceled
	}
	return nil
}

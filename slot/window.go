package slot

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"pgcdc/record"
)

// Mark says that every transaction that commits before LSN did so by Time.
type Mark struct {
	Time time.Time  `json:"time"`
	LSN  record.LSN `json:"lsn"`
}

// Window keeps a second slot trailing the live one, so that recent WAL can be
// decoded again.
type Window struct {
	Live, Trailing string
	// Keep and MaxWAL both bound it. A Keep of 0 turns it off.
	Keep   time.Duration
	MaxWAL int64
	// Marks, oldest first, say where the live slot was at what time.
	Marks []Mark

	// end is where the WAL ended at the last call.
	end record.LSN
	// restUntil puts off the next move.
	restUntil time.Time
}

// The window moves in steps of these shares of Keep and of MaxWAL.
const timeSteps, sizeSteps = 60, 16

// Maintain moves the trailing slot up to its bounds, and makes it anew if it is
// missing or invalidated. Call it about once a second. It reports whether Marks
// changed.
func (w *Window) Maintain(ctx context.Context, db DB, now time.Time) (changed bool, err error) {
	before := slices.Clone(w.Marks)
	err = w.maintain(ctx, db, now)
	return !slices.Equal(before, w.Marks), err
}

func (w *Window) maintain(ctx context.Context, db DB, now time.Time) error {
	trailing, err := Describe(ctx, db, w.Trailing)
	if err != nil {
		return err
	}
	if w.Keep == 0 || trailing.Invalidated {
		return w.drop(ctx, db, trailing)
	}
	live, err := Describe(ctx, db, w.Live)
	if err != nil {
		return err
	}
	if !trailing.Exists {
		w.Marks = nil
		if _, err := db.Exec(ctx, `SELECT pg_copy_logical_replication_slot($1, $2, false)`, w.Live, w.Trailing); err != nil {
			return fmt.Errorf("create slot %s: %w", w.Trailing, err)
		}
	}
	if len(w.Marks) == 0 || now.Sub(w.Marks[len(w.Marks)-1].Time) >= w.Keep/timeSteps {
		w.Marks = append(w.Marks, Mark{now, live.Confirmed})
	}
	limit := w.limit(live.End)
	if trailing.Exists && !now.Before(w.restUntil) {
		trailing, err = w.move(ctx, db, trailing, live, limit, now)
	}
	if err == nil && trailing.Idle {
		trailing, err = w.advance(ctx, db, trailing, trailing.Confirmed) // which counts as a use
	}
	for len(w.Marks) > 1 && (w.Marks[1].LSN < trailing.Confirmed || now.Sub(w.Marks[1].Time) >= w.Keep) {
		w.Marks = w.Marks[1:]
	}
	return err
}

func (w *Window) drop(ctx context.Context, db DB, trailing Info) error {
	w.Marks = nil
	if !trailing.Exists {
		return nil
	}
	if err := Drop(ctx, db, w.Trailing); err != nil || w.Keep == 0 {
		return err
	}
	return fmt.Errorf("slot %s was invalidated, so the window starts again", w.Trailing)
}

// limit is MaxWAL less room for what will be written before the next call.
func (w *Window) limit(end record.LSN) int64 {
	written := int64(end - cmp.Or(w.end, end))
	w.end = end
	return w.MaxWAL - min(max(2*w.MaxWAL/sizeSteps, 3*written), w.MaxWAL/2)
}

// move advances the slot past what is too old or too much.
//
// A slot lets go of WAL only up to a record of running transactions, which come
// some 15 s apart, and often only at the advance after the one that passed it.
// So it goes on in growing steps until it holds little enough, or no more than
// the live slot does anyway.
func (w *Window) move(ctx context.Context, db DB, trailing, live Info, limit int64, now time.Time) (_ Info, err error) {
	began, restart, step := time.Now(), trailing.Restart, record.LSN(max(w.MaxWAL/sizeSteps, 1))
	target := w.expired(now)
	if int64(live.End-trailing.Confirmed) > limit {
		target = max(target, live.End-record.LSN(limit)+step)
	}
	target = min(target, live.Confirmed)
	if target > trailing.Confirmed {
		trailing, err = w.advance(ctx, db, trailing, target)
	}
	for last := false; err == nil && !last && trailing.Held() > limit && trailing.Restart < live.Restart; step *= 2 {
		last = trailing.Confirmed >= live.Confirmed
		trailing, err = w.advance(ctx, db, trailing, max(min(trailing.Confirmed+step, live.Confirmed), trailing.Confirmed))
	}
	// Each advance reads the WAL from the restart LSN on. While an old transaction
	// pins the restart, advancing frees nothing, so rest for ten times as long as it took.
	if trailing.Restart == restart && restart >= live.Restart {
		w.restUntil = now.Add(10 * time.Since(began))
	}
	return trailing, err
}

func (w *Window) advance(ctx context.Context, db DB, trailing Info, to record.LSN) (Info, error) {
	if _, err := db.Exec(ctx, `SELECT pg_replication_slot_advance($1, $2)`, w.Trailing, to.String()); err != nil {
		return trailing, fmt.Errorf("advance slot %s: %w", w.Trailing, err)
	}
	return Describe(ctx, db, w.Trailing)
}

// expired is the LSN before which every transaction is older than Keep.
func (w *Window) expired(now time.Time) (lsn record.LSN) {
	for _, m := range w.Marks {
		if now.Sub(m.Time) >= w.Keep {
			lsn = m.LSN
		}
	}
	return lsn
}

package slot

import (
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
}

// The window moves in steps of this share of Keep.
const windowSteps = 60

// Maintain moves the trailing slot up to its bounds, and makes it anew if it is
// missing or invalidated. Call it about once a second. It reports whether Marks
// changed.
func (w *Window) Maintain(ctx context.Context, db DB, now time.Time) (changed bool, err error) {
	trailing, err := Describe(ctx, db, w.Trailing)
	if err != nil {
		return false, err
	}
	if w.Keep == 0 || trailing.Invalidated {
		changed, w.Marks = len(w.Marks) > 0, nil
		if err = Drop(ctx, db, w.Trailing); err == nil && w.Keep != 0 {
			err = fmt.Errorf("slot %s was invalidated, so the window starts again", w.Trailing)
		}
		return changed, err
	}
	live, err := Describe(ctx, db, w.Live)
	if err != nil {
		return false, err
	}
	if !trailing.Exists {
		w.Marks = []Mark{{now, live.Confirmed}}
		if _, err := db.Exec(ctx, `SELECT pg_copy_logical_replication_slot($1, $2, false)`, w.Live, w.Trailing); err != nil {
			w.Marks = nil
			return true, fmt.Errorf("create slot %s: %w", w.Trailing, err)
		}
		return true, nil
	}
	if changed = len(w.Marks) == 0 || now.Sub(w.Marks[len(w.Marks)-1].Time) >= w.Keep/windowSteps; changed {
		w.Marks = append(w.Marks, Mark{now, live.Confirmed})
	}
	target := min(w.start(trailing, now), live.Confirmed)
	for len(w.Marks) > 1 && (w.Marks[1].LSN < target || now.Sub(w.Marks[1].Time) >= w.Keep) {
		w.Marks, changed = slices.Delete(w.Marks, 0, 1), true
	}
	if target > trailing.Confirmed {
		if _, err := db.Exec(ctx, `SELECT pg_replication_slot_advance($1, $2)`, w.Trailing, target.String()); err != nil {
			return changed, fmt.Errorf("advance slot %s: %w", w.Trailing, err)
		}
	}
	return changed, nil
}

// start is where the window should begin.
func (w *Window) start(trailing Info, now time.Time) (lsn record.LSN) {
	for _, m := range w.Marks {
		if now.Sub(m.Time) >= w.Keep {
			lsn = m.LSN
		}
	}
	// A slot lets go of WAL only at certain records, some 15 s apart, so it
	// holds more than it can replay. Moving early leaves room for that.
	if step := w.MaxWAL / 16; trailing.Held() > w.MaxWAL-2*step {
		lsn = max(lsn, trailing.Confirmed+record.LSN(max(step, trailing.Held()-w.MaxWAL)))
	}
	return lsn
}

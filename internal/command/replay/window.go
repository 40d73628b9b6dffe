package replay

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"pgcdc/internal/config"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
	"pgcdc/record"
	"pgcdc/record/fault"
	"pgcdc/slot"
)

const fixWithoutWAL = "move a consumer group back with pgcdc seek, write the tables as they were with pgcdc export --at, or copy one again with pgcdc snapshot"

// window is a temporary copy of the trailing slot, which Postgres drops with
// its connection however the process ends.
type window struct {
	// start is the earliest LSN that can be replayed.
	start record.LSN

	db      *postgres.DB
	name    string
	conn    *slot.Conn
	started *slot.Stream
}

func holdWindow(ctx context.Context, cfg *config.Config, db *postgres.DB, source state.Source) (*window, error) {
	conn, err := postgres.Replicate(ctx, cfg)
	if err != nil {
		return nil, err
	}
	w := &window{db: db, conn: conn, name: "pgcdc_temporary_" + strings.ToLower(rand.Text())}
	if err := w.copy(ctx, cfg.TrailingSlot(), source); err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *window) copy(ctx context.Context, trailing string, source state.Source) error {
	if err := source.Match(w.conn.Server.System, w.conn.Server.Database); err != nil {
		return err
	}
	info, err := slot.Describe(ctx, w.db, trailing)
	switch {
	case err != nil:
		return err
	case !info.Exists:
		return fault.Advise(fmt.Errorf("there is no replay window: slot %s does not exist, because replay.keep is 0 or no slot was free", trailing),
			fixWithoutWAL)
	case info.Invalidated:
		return fault.Advise(fmt.Errorf("there is no replay window: Postgres has invalidated slot %s; see max_slot_wal_keep_size", trailing),
			fixWithoutWAL)
	}
	const allSlotsInUse = "53400"
	if err := w.conn.CopyTemporary(ctx, trailing, w.name); postgres.Is(err, allSlotsInUse) {
		return fault.Advise(errors.New("a replay needs a slot while it runs, and none is free"),
			"drop an unused slot or raise max_replication_slots, or "+fixWithoutWAL)
	} else if err != nil {
		return err
	}
	info, err = slot.Describe(ctx, w.db, w.name)
	w.start = info.Confirmed
	return err
}

func (w *window) errBefore(point string) error {
	return fault.Advise(fmt.Errorf("%s is before the replay window, whose earliest LSN is %s", point, w.start),
		fmt.Sprintf("pgcdc replay --from %s under a new prefix, or %s", w.start, fixWithoutWAL))
}

func (w *window) stream(ctx context.Context, from record.LSN) (_ *slot.Stream, err error) {
	// Postgres would silently start at a later LSN.
	if from < w.start {
		return nil, w.errBefore(fmt.Sprintf("%s, where the replay stopped,", from))
	}
	w.started, err = w.conn.Start(ctx, slot.Options{Slot: w.name, Publication: slot.Publication(w.db.Publication), From: from, Silence: time.Minute})
	return w.started, err
}

// close waits a little for the slot to be gone, so that the next command finds it free.
func (w *window) close() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if w.started != nil {
		w.started.Close()
	} else {
		w.conn.Close(ctx)
	}
	for info, err := slot.Describe(ctx, w.db, w.name); err == nil && info.Exists; info, err = slot.Describe(ctx, w.db, w.name) {
		time.Sleep(10 * time.Millisecond)
	}
}

package backfill

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"pgcdc/internal/source/postgres"
	"pgcdc/record"
)

// keylessChunkRows bounds a chunk of narrow rows, so that other tables get their turn.
const keylessChunkRows = 5000

// keylessJob reads a table without a key. With no key to merge by, it reads all rows
// in one transaction, corrects them to its watermark and publishes them all there.
type keylessJob struct {
	*source
	snapshot atomic.Pointer[postgres.Snapshot]
	since    []record.Change
	bytes    int
}

func (j *keylessJob) Observe(changes []record.Change) bool {
	snapshot := j.snapshot.Load()
	for _, c := range changes {
		if snapshot == nil || !snapshot.Sees(c.XID) {
			j.since = append(j.since, c.Clone())
			j.bytes += c.Footprint()
		}
	}
	return j.bytes <= maxRecentBytes
}

func (j *keylessJob) Run(ctx context.Context) error {
	if err := j.awaitWriters(ctx); err != nil {
		return err
	}
	return j.read(ctx, func(v view) error {
		j.snapshot.Store(&v.snapshot)
		// The snapshot stays open for as long as the loop takes to reach the watermark.
		if _, err := v.Exec(ctx, "SET LOCAL idle_in_transaction_session_timeout = 0"); err != nil {
			return err
		}
		rows := &KeylessRows{job: j, snapshot: v.snapshot, chunks: make(chan *chunk, 1), chunker: newChunker(j.source)}
		defer close(rows.chunks)
		// The watermark has to commit while the view and its lock are still held.
		rows.err = pgx.BeginFunc(ctx, j.db, func(tx pgx.Tx) error {
			return j.step(ctx, view{Tx: tx, table: v.table, fresh: v.fresh}, j, keylessBegun{rows})
		})
		if rows.err == nil {
			rows.err = j.readAll(ctx, v, rows)
		}
		return rows.err
	})
}

func (j *keylessJob) readAll(ctx context.Context, v view, rows *KeylessRows) error {
	target := j.Mapping.Target
	var ch *chunk
	send := func() error {
		select {
		case rows.chunks <- ch:
			ch = nil
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	rows.chunker.limit = keylessChunkRows
	err := v.reader(target.Columns()).Query().Each(ctx, v, func(values [][]byte) (_ bool, err error) {
		if ch == nil {
			if ch, err = rows.chunker.next(ctx); err != nil {
				return false, err
			}
			ch.reset(target)
		}
		if err = ch.add(target, values); err == nil && (ch.full() || len(ch.rows) >= rows.chunker.limit) {
			err = send()
		}
		return true, err
	})
	if err != nil || ch == nil {
		return err
	}
	return send()
}

// KeylessRows hands a keyless table's rows from its job to the loop.
type KeylessRows struct {
	job      *keylessJob
	snapshot postgres.Snapshot
	chunker  *chunker
	chunks   chan *chunk
	err      error // set before chunks is closed
	// awaited is nil at the end.
	awaited *chunk

	// removed counts, by content, the rows that the read sees and that are gone by the watermark.
	removed map[string]int
}

// catchUp is called at the watermark. It returns the rows that transactions unseen by
// the read have added by then, and notes those that they have removed.
func (k *KeylessRows) catchUp() (added []record.Row) {
	k.removed = map[string]int{}
	for _, c := range k.job.since {
		if k.snapshot.Sees(c.XID) {
			continue
		}
		if c.Before.Exists() {
			k.removed[string(c.Before.AppendCells(nil))]++
		}
		if c.After.Exists() {
			added = append(added, c.After)
		}
	}
	k.job.since = nil
	return k.surviving(added)
}

// Await waits for the next rows, or the end. Any goroutine may call it.
func (k *KeylessRows) Await(ctx context.Context) (err error) {
	k.awaited, err = receive(ctx, k.chunks)
	return err
}

func (k *KeylessRows) surviving(rows []record.Row) []record.Row {
	if len(k.removed) == 0 {
		return rows
	}
	return slices.DeleteFunc(rows, func(row record.Row) bool {
		content := string(row.AppendCells(nil))
		if k.removed[content] == 0 {
			return false
		}
		k.removed[content]--
		return true
	})
}

package backfill

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/jackc/pgx/v5"

	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// logJob copies a table without a key. With no key to merge by, the copy is one
// snapshot, corrected to its watermark and published there as a whole.
type logJob struct {
	*Source
	snapshot atomic.Pointer[postgres.Snapshot]
	since    []record.Change
	bytes    int
}

// Log makes the job that copies a table without a key.
func Log(s *Source) Job { return &logJob{Source: s} }

func (j *logJob) Observe(changes []record.Change) bool {
	snapshot := j.snapshot.Load()
	for _, c := range changes {
		if snapshot == nil || !snapshot.Sees(c.XID) {
			j.since = append(j.since, c.Clone())
			j.bytes += c.Footprint()
		}
	}
	return j.bytes <= maxRecentBytes
}

func (j *logJob) Run(ctx context.Context) error {
	if err := j.awaitWriters(ctx); err != nil {
		return err
	}
	return j.read(ctx, func(v view) error {
		j.snapshot.Store(&v.snapshot)
		// The snapshot stays open for as long as the loop takes to reach the watermark.
		if _, err := v.Exec(ctx, "SET LOCAL idle_in_transaction_session_timeout = 0"); err != nil {
			return err
		}
		log := &LogCopy{chunks: make(chan *chunk, 1), chunker: newChunker(j.Source)}
		defer j.Wake()
		defer close(log.chunks)
		// The watermark has to commit while the view and its lock are still held.
		log.err = pgx.BeginFunc(ctx, j.DB, func(tx pgx.Tx) error {
			return j.step(ctx, view{Tx: tx, table: v.table, fresh: v.fresh}, j, func(*state.Table) Output {
				return Output{Rows: j.correct(log, v.snapshot), Log: log}
			})
		})
		if log.err == nil {
			log.err = j.readAll(ctx, v, log)
		}
		return log.err
	})
}

// correct returns the rows that unseen transactions added before the watermark,
// and tells the copy which they removed.
func (j *logJob) correct(log *LogCopy, snapshot postgres.Snapshot) (added []record.Row) {
	log.removed = map[string]int{}
	for _, c := range j.since {
		if !snapshot.Sees(c.XID) && c.Before.Exists() {
			log.removed[string(c.Before.AppendCells(nil))]++
		}
		if !snapshot.Sees(c.XID) && c.After.Exists() {
			added = append(added, c.After)
		}
	}
	j.since = nil
	return log.surviving(added)
}

func (j *logJob) readAll(ctx context.Context, v view, log *LogCopy) error {
	target := j.Mapping.Target
	var ch *chunk
	send := func() error {
		select {
		case log.chunks <- ch:
			ch = nil
			j.Wake()
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	log.chunker.limit = 5000
	err := v.selectColumns(target.Columns()).Each(ctx, v, func(values [][]byte) (_ bool, err error) {
		if ch == nil {
			if ch, err = log.chunker.next(ctx); err != nil {
				return false, err
			}
			ch.reset(target)
		}
		if err = ch.add(target, values); err == nil && (ch.full() || len(ch.rows) >= log.chunker.limit) {
			err = send()
		}
		return true, err
	})
	if err != nil || ch == nil {
		return err
	}
	return send()
}

// LogCopy is the rows of a table without a key, as of a watermark. They follow a
// truncation, and the table's later changes must wait for them.
type LogCopy struct {
	chunker *chunker
	chunks  chan *chunk
	removed map[string]int
	err     error // set before chunks is closed
}

// Next gives the loop more rows. Without wait, it reports false if there are
// none yet. The last output is Done, and has ended the table's copy unless err is set.
func (l *LogCopy) Next(t *state.Table, wait bool) (out Output, ok bool, err error) {
	var ch *chunk
	select {
	case ch = <-l.chunks:
	default:
		if !wait {
			return Output{}, false, nil
		}
		ch = <-l.chunks
	}
	if ch != nil {
		t.Copy.Rows += int64(len(ch.rows))
		return Output{Rows: l.surviving(ch.rows), Release: l.chunker.release(ch)}, true, nil
	}
	if l.err == nil {
		t.Copy.Ranges, t.Copy.Prune = nil, false
	}
	return Output{Done: true}, true, l.err
}

func (l *LogCopy) surviving(rows []record.Row) []record.Row {
	if len(l.removed) == 0 {
		return rows
	}
	return slices.DeleteFunc(rows, func(row record.Row) bool {
		content := string(row.AppendCells(nil))
		if l.removed[content] == 0 {
			return false
		}
		l.removed[content]--
		return true
	})
}

package backfill

import (
	"context"

	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
)

// rangeJob copies one range of a keyed table, a chunk at a time.
type rangeJob struct {
	*source
	*recent
	progress *state.Range // the loop's
	left     state.Range
	leaves   []uint32
}

// newRangeJob makes the job that reads one range of a copy.
func newRangeJob(s *source, c *state.Copy, r *state.Range) job {
	return &rangeJob{s, newRecent(s.Mapping.Key), r, *r, c.Leaves}
}

func (j *rangeJob) Run(ctx context.Context) error {
	if err := j.awaitWriters(ctx); err != nil {
		return err
	}
	chunks := newChunker(j.source)
	for done := false; !done; {
		ch, err := chunks.next(ctx)
		if err != nil {
			return err
		}
		err = j.read(ctx, func(v view) (err error) {
			done, err = j.readChunk(ctx, v, chunks, ch)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *rangeJob) readChunk(ctx context.Context, v view, chunks *chunker, ch *chunk) (done bool, err error) {
	j.took(v.snapshot)
	q, err := j.query(ctx, v)
	if err != nil {
		return false, err
	}
	limit := chunks.limit
	if err := chunks.fill(ctx, v, q.Order(j.indexKey(), limit), ch); err != nil {
		return false, err
	}
	done = !ch.overflowed && len(ch.rows) < limit
	if !done {
		j.left.After = ch.rows[len(ch.rows)-1].Texts(j.positions(j.indexKey()))
	}
	return done, j.step(ctx, v, j, rangeRead{read{ch, v.snapshot, j.recent, done}, j.progress, j.left.After})
}

func (j *rangeJob) query(ctx context.Context, v view) (*postgres.Query, error) {
	// Stale statistics must not make each chunk sort the table.
	if _, err := v.Exec(ctx, "SET LOCAL enable_sort = off"); err != nil {
		return nil, err
	}
	q := v.selectColumns(j.Mapping.Target.Columns())
	q.Compare(j.indexKey(), ">", j.left.After).Compare(j.indexKey(), "<=", j.left.Through)
	if len(j.leaves) == 0 {
		return q, nil
	}
	// Leaves are read through their root, on which the role has its rights.
	var bounds string
	err := v.QueryRow(ctx, `SELECT coalesce(string_agg('(' || coalesce(pg_get_partition_constraintdef(oid), 'true') || ')', ' OR '), 'false')
		FROM pg_class WHERE oid = ANY ($1) AND oid = ANY ($2)`, j.leaves, v.table.Relations()).Scan(&bounds)
	return q.Where(bounds), err
}

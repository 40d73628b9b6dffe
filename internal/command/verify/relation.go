package verify

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"pgcdc/catalog"
	"pgcdc/decode"
	"pgcdc/internal/source/postgres"
	"pgcdc/record"
)

const (
	// chunkTime is about the longest that a transaction stays open on a keyed table.
	chunkTime      = 400 * time.Millisecond
	firstChunkRows = 256
	lookUpKeys     = 1000
)

// relation reads some columns of a source or a sink. A row is valid during the
// call that receives it.
type relation struct {
	db     *postgres.DB
	table  *catalog.Table
	target *decode.Target
	// conditions are in SQL, and pick the rows that count.
	conditions []string
	memory     record.Batch
}

func (r *relation) query() *postgres.Query {
	q := postgres.Select(r.table, r.target.Columns())
	for _, condition := range r.conditions {
		q.Where(condition)
	}
	return q
}

// read passes on the target's columns as a row, and the text of any that follow them.
func (r *relation) read(ctx context.Context, tx pgx.Tx, q *postgres.Query, each func(row record.Row, rest [][]byte) error) error {
	width := len(r.target.Columns())
	return q.Each(ctx, tx, func(values [][]byte) (bool, error) {
		row, err := r.target.Row(r.target.Prepare(&r.memory), values[:width])
		if err == nil {
			err = each(row, values[width:])
		}
		return true, err
	})
}

// consistently runs work in one snapshot, with a lock timeout long enough to wait for a migration.
func (r *relation) consistently(ctx context.Context, work func(pgx.Tx) error) error {
	return r.db.Consistently(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, "SET LOCAL lock_timeout = '1min'"); err != nil {
			return err
		}
		return work(tx)
	})
}

// scanOnce reads every row in one snapshot.
func (r *relation) scanOnce(ctx context.Context, each func(record.Row) error) (snapshot postgres.Snapshot, err error) {
	err = r.consistently(ctx, func(tx pgx.Tx) error {
		if snapshot, err = postgres.TakeSnapshot(ctx, tx); err != nil {
			return err
		}
		return r.read(ctx, tx, r.query(), func(row record.Row, _ [][]byte) error { return each(row) })
	})
	return snapshot, err
}

// scan reads every row, in short transactions if there is an index to go by.
func (r *relation) scan(ctx context.Context, each func(record.Row) error) error {
	key := r.table.Shape.Named(r.table.Shape.Key)
	if len(key) == 0 || slices.ContainsFunc(key, func(c catalog.Column) bool { return c.Name == "" }) {
		_, err := r.scanOnce(ctx, each)
		return err
	}
	var after []string
	for limit := firstChunkRows; ; {
		start := time.Now()
		last, err := r.readChunk(ctx, key, after, limit, each)
		after = last
		if err != nil || last == nil {
			return err
		}
		limit = max(min(4*limit, int(float64(limit)*float64(chunkTime)/float64(time.Since(start)))), 1)
	}
}

// readChunk returns the key of the last row, or nil if the table ended first.
func (r *relation) readChunk(ctx context.Context, key []catalog.Column, after []string, limit int, each func(record.Row) error) (last []string, err error) {
	q := r.query().Compare(key, ">", after).Order(key, limit)
	for _, c := range key {
		q.Also(record.Identifier(c.Name))
	}
	err = r.consistently(ctx, func(tx pgx.Tx) error {
		// Stale statistics must not make each chunk sort the table.
		if _, err := tx.Exec(ctx, "SET LOCAL enable_sort = off"); err != nil {
			return err
		}
		return r.read(ctx, tx, q, func(row record.Row, key [][]byte) error {
			limit--
			if limit == 0 {
				for _, text := range key {
					last = append(last, string(text))
				}
			}
			return each(row)
		})
	})
	return last, err
}

// lookUp reads the rows with the given keys, some of them perhaps twice.
func (r *relation) lookUp(ctx context.Context, columns []catalog.Column, keys [][]string, each func(record.Row) error) error {
	for batch := range slices.Chunk(keys, lookUpKeys) {
		if err := r.lookUpBatch(ctx, columns, batch, each); err != nil {
			return err
		}
	}
	return nil
}

// lookUpBatch passes over a key that the columns' types cannot hold: no row has it.
func (r *relation) lookUpBatch(ctx context.Context, columns []catalog.Column, keys [][]string, each func(record.Row) error) error {
	err := r.consistently(ctx, func(tx pgx.Tx) error {
		return r.read(ctx, tx, r.query().In(columns, keys), func(row record.Row, _ [][]byte) error { return each(row) })
	})
	half := len(keys) / 2
	switch {
	case !postgres.Is(err, postgres.BadValue):
		return err
	case half == 0:
		return nil
	default:
		if err := r.lookUpBatch(ctx, columns, keys[:half], each); err != nil {
			return err
		}
		return r.lookUpBatch(ctx, columns, keys[half:], each)
	}
}

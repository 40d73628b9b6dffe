package verify

import (
	"context"
	"errors"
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
	maxChunkRows   = 1 << 20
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

func (r *relation) reader() postgres.Reader {
	return postgres.Reader{Table: r.table, Columns: r.target.Columns(), Conditions: r.conditions}
}

func (r *relation) decoding(each func(record.Row) error) postgres.Each {
	return func(values [][]byte) (bool, error) {
		row, err := r.target.Row(r.target.Prepare(&r.memory), values)
		if err == nil {
			err = each(row)
		}
		return true, err
	}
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
		return r.reader().Query().Each(ctx, tx, r.decoding(each))
	})
	return snapshot, err
}

// scan reads every row, in short transactions if the table has a key. It may then miss
// a row that is updated meanwhile, or give any twice.
func (r *relation) scan(ctx context.Context, each func(record.Row) error) error {
	key := r.table.Shape.Named(r.table.Shape.Key)
	if len(key) == 0 || slices.ContainsFunc(key, func(c catalog.Column) bool { return c.Name == "" }) {
		_, err := r.scanOnce(ctx, each)
		return err
	}
	var left []catalog.Extent
	err := r.consistently(ctx, func(tx pgx.Tx) (err error) {
		left, err = r.reader().Extents(ctx, tx, nil)
		return err
	})
	for limit := firstChunkRows; err == nil && len(left) > 0; {
		start := time.Now()
		err = r.consistently(ctx, func(tx pgx.Tx) error {
			progress, err := r.reader().Read(ctx, tx, left[0], limit, r.decoding(each))
			if err == nil {
				left = append(progress.Rest, left[1:]...)
			}
			return err
		})
		if errors.Is(err, postgres.ErrAltered) {
			err = nil
		}
		limit = max(min(4*limit, maxChunkRows, int(float64(limit)*float64(chunkTime)/float64(time.Since(start)))), 1)
	}
	return err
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
		return r.reader().Query().In(columns, keys).Each(ctx, tx, r.decoding(each))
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

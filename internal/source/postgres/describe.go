package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"pgcdc/catalog"
)

// Describe reads one state of a table's catalog rows, or returns nil if it is gone.
func (db *DB) Describe(ctx context.Context, oid uint32) (t *catalog.Table, err error) {
	err = db.Consistently(ctx, func(tx pgx.Tx) error {
		t, err = db.Table(ctx, tx, oid)
		return err
	})
	return t, err
}

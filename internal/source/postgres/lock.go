package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"pgcdc/record"
)

// ErrAltered means that a read has to be made again.
var ErrAltered = errors.New("a table was altered while its lock was being taken")

// Busy reports whether a read failed only because a migration was in its way.
func Busy(err error) bool { return errors.Is(err, ErrAltered) || Is(err, LockNotAvailable, Deadlock) }

// Lock says which tables must not be altered during a read. The read itself has to
// check that the names still belong to the OIDs.
type Lock struct {
	// Names are locked. They may be fewer than OIDs, since not every kind of relation can be locked.
	Names         []record.Table
	OIDs          []uint32
	TimeoutMillis int
}

// Read is a transaction that sees one state of the database.
type Read struct {
	pgx.Tx
	Snapshot Snapshot
	// Stamp changes whenever one of the tables, or its columns or key, is altered.
	Stamp string
}

const stamp = `concat(
	ARRAY(SELECT xmin::text FROM pg_class WHERE oid = ANY ($1::oid[]) ORDER BY oid),
	ARRAY(SELECT xmin::text FROM pg_attribute WHERE attrelid = ANY ($1) AND attnum > 0 ORDER BY attrelid, attnum),
	ARRAY(SELECT xmin::text FROM pg_index WHERE indrelid = ANY ($1) AND (indisprimary OR indisreplident) ORDER BY indexrelid))`

// Locked runs a read of tables that are not altered between its snapshot and its end.
//
// LOCK TABLE needs the right to read every column, so the locks are taken by
// selecting nothing. That takes the snapshot first, and a migration may commit
// before the lock is granted. Another connection therefore looks at the catalog
// once the locks are held. If it finds what the snapshot shows, the read is as
// good as one that locked first, and otherwise it fails as [Busy].
func (db *DB) Locked(ctx context.Context, lock Lock, read func(Read) error) error {
	sql := fmt.Sprintf("SET LOCAL lock_timeout = %d", lock.TimeoutMillis)
	for _, name := range lock.Names {
		sql += "; SELECT FROM ONLY " + name.SQL() + " LIMIT 0"
	}
	return db.Consistently(ctx, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, sql); err != nil {
			return err
		}
		r := Read{Tx: tx, Snapshot: Snapshot{taken: true}}
		err := tx.QueryRow(ctx, "SELECT "+stamp+", "+currentSnapshot, lock.OIDs).Scan(&r.Stamp, &r.Snapshot.next, &r.Snapshot.running)
		if err == nil && len(lock.Names) > 0 {
			err = db.requireStamp(ctx, lock.OIDs, r.Stamp)
		}
		if err != nil {
			return err
		}
		return read(r)
	})
}

// Briefly runs a read that gives up on a lock at once, and then fails as [Busy]. Each of its
// statements sees the database as it is once that has its locks.
func (db *DB) Briefly(ctx context.Context, read func(pgx.Tx) error) error {
	return pgx.BeginTxFunc(ctx, db, pgx.TxOptions{BeginQuery: "BEGIN READ ONLY; SET LOCAL lock_timeout = 5"}, read)
}

func (db *DB) requireStamp(ctx context.Context, oids []uint32, want string) error {
	var now string
	if err := db.QueryRow(ctx, "SELECT "+stamp, oids).Scan(&now); err != nil || now == want {
		return err
	}
	return ErrAltered
}

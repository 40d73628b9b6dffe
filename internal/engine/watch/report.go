package watch

import (
	"context"
	"log/slog"
	"slices"

	"github.com/jackc/pgx/v5"

	"pgcdc/catalog"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/source/selection"
	"pgcdc/record"
)

const (
	// groupSize keeps one transaction's locks within Postgres's default allowance.
	groupSize         = 50
	lockTimeoutMillis = 100
)

// inGroups works on many tables with few transactions. A table that is locked or
// has just changed spoils its group, which is then taken one by one; that table
// waits for the next poll.
func inGroups(tables []*catalog.Table, work func([]*catalog.Table) error) error {
	for group := range slices.Chunk(tables, groupSize) {
		err := work(group)
		switch {
		case !passing(err):
			if err != nil {
				return err
			}
		case len(group) == 1:
			logWait(group[0], err.Error())
		default:
			for alone := range slices.Chunk(group, 1) {
				if err := inGroups(alone, work); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func logWait(t *catalog.Table, reason string) {
	slog.Warn("a table has to wait for the next poll", "table", t.Name, "reason", reason)
}

// report looks at tables again under locks, so that no migration can come
// between the look and the watermark.
func (w *Watcher) report(ctx context.Context, tables []*catalog.Table) error {
	var relations []uint32
	var logged []record.Table
	for _, t := range tables {
		relations = append(relations, t.Relations()...)
		if w.cfg.For(t.Name).Poll == nil {
			logged = append(logged, t.Name)
		}
	}
	// Asked before the snapshot: a writer that ends in between is then seen by it.
	writers, err := w.db.Writers(ctx, relations)
	if err != nil {
		return err
	}
	lock := postgres.Lock{Names: logged, OIDs: oidsOf(tables), TimeoutMillis: lockTimeoutMillis}
	err = w.db.Locked(ctx, lock, func(tx postgres.Read) error {
		locked, err := w.lookAgain(ctx, tx, tables)
		if err != nil {
			return err
		}
		findings := make([]Finding, len(locked))
		for i, t := range locked {
			findings[i] = Finding{Name: t.Name, Table: t, AtStart: w.FirstTables().Has(t.Shape.OID)}
			if w.isNew(t) && !slices.ContainsFunc(t.Relations(), func(oid uint32) bool { return writers[oid] != nil }) {
				if findings[i].Empty, err = isEmpty(ctx, tx, t); err != nil {
					return err
				}
			}
		}
		return w.send(ctx, tx, findings)
	})
	if err != nil {
		// Should the watermark have committed after all, a second finding does no harm.
		w.knowledge.abandon(tables)
	}
	return err
}

// lookAgain fails with errMoved unless the tables still have their names.
func (w *Watcher) lookAgain(ctx context.Context, tx pgx.Tx, tables []*catalog.Table) ([]*catalog.Table, error) {
	now, err := w.db.Tables(ctx, tx, oidsOf(tables)...)
	if err != nil {
		return nil, err
	}
	if !slices.EqualFunc(tables, now, func(a, b *catalog.Table) bool { return a.Name == b.Name && a.Shape.OID == b.Shape.OID }) {
		return nil, errMoved
	}
	for _, t := range now {
		selection.Adjust(w.cfg, t, w.knowledge.historyOf(t.Name))
	}
	return now, nil
}

func (w *Watcher) isNew(t *catalog.Table) bool {
	return w.knowledge.of(t.Name).Table == nil && len(t.Problems) == 0 && t.Membership != 0
}

// isEmpty does not search a large file for a row: copying it costs no more.
func isEmpty(ctx context.Context, tx pgx.Tx, t *catalog.Table) (empty bool, err error) {
	const smallBytes = 1 << 20
	var size int64
	err = tx.QueryRow(ctx, `SELECT coalesce(sum(pg_relation_size(o)), 0)::bigint FROM unnest($1::oid[]) o`, t.Relations()).Scan(&size)
	if err != nil || size > smallBytes || size == 0 {
		return size == 0, err
	}
	empty = true
	err = postgres.Select(t, nil).Each(ctx, tx, func([][]byte) (bool, error) {
		empty = false
		return false, nil
	})
	return empty, err
}

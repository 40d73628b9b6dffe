package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"pgcdc/catalog"
	"pgcdc/record"
)

// maxPages bounds one read of a table whose pages are mostly empty.
const maxPages = 8192

// Reader reads some columns of a table: all of its rows a stretch at a time, or those with some keys.
//
// It goes by page, which needs no index or order, and reads the disk in sequence. A row that
// moves between two stretches may be met twice or not at all, but only an update moves it.
type Reader struct {
	Table   *catalog.Table
	Columns []catalog.Column
	// Conditions are in SQL, and pick the rows that count.
	Conditions []string
}

// Each is given a row's values as [Query.Each] has them.
type Each = func(values [][]byte) (more bool, err error)

// Query selects every row.
func (r Reader) Query() *Query {
	q := Select(r.Table, r.Columns)
	for _, condition := range r.Conditions {
		q.Where(condition)
	}
	return q
}

// Extents covers the rows that some of a table's stores hold now, or that all do if stores is nil.
//
// A role with a grant of only some columns may not name a row's place. It gets one extent that
// goes by key, and covers the entire table.
func (r Reader) Extents(ctx context.Context, tx pgx.Tx, stores []uint32) ([]catalog.Extent, error) {
	var byPage bool
	err := tx.QueryRow(ctx, `SELECT relkind IN ('r', 'p', 'm') AND has_column_privilege(oid, 'ctid', 'SELECT')
		AND (relkind <> 'p' OR has_column_privilege(oid, 'tableoid', 'SELECT')) FROM pg_class WHERE oid = $1`, r.Table.Shape.OID).Scan(&byPage)
	if err != nil || !byPage {
		return []catalog.Extent{{}}, err
	}
	var oids []uint32
	for _, s := range r.Table.Stores {
		if stores == nil || slices.Contains(stores, s.OID) {
			oids = append(oids, s.OID)
		}
	}
	return measure(ctx, tx, oids...)
}

// measure leaves out the stores that are empty or gone.
func measure(ctx context.Context, tx pgx.Tx, stores ...uint32) ([]catalog.Extent, error) {
	// The file is asked for first. If it changes in between, the first read finds that out.
	rows, _ := tx.Query(ctx, `
		WITH files AS MATERIALIZED (SELECT o, pg_relation_filenode(o) AS file FROM unnest($1::oid[]) o)
		SELECT o, coalesce(file, 0::oid), coalesce(pg_relation_size(o), 0) / current_setting('block_size')::bigint FROM files`, stores)
	extents, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (e catalog.Extent, err error) {
		err = row.Scan(&e.Store, &e.File, &e.End)
		return e, err
	})
	return slices.DeleteFunc(extents, func(e catalog.Extent) bool { return e.End == 0 }), err
}

// Progress is the outcome of [Reader.Read].
type Progress struct {
	// Rest is what is left of the extent, if anything.
	Rest []catalog.Extent
	// Void says that the store has another file, or has left the table. No row was read, and
	// Rest stands for every extent of that store.
	Void bool
}

// Read reads up to about limit rows from the start of an extent. Once each has answered false it
// gets no more rows, but for those that go with the last. After an error its rows must not be used.
func (r Reader) Read(ctx context.Context, tx pgx.Tx, e catalog.Extent, limit int, each Each) (Progress, error) {
	if e.Store == 0 {
		return r.readByKey(ctx, tx, e, limit, each)
	}
	before, err := r.locate(ctx, tx, e.Store, inPageOrder)
	switch {
	case err != nil || before.file == 0:
		return Progress{Void: true}, err
	case before.file != e.File:
		rest, err := measure(ctx, tx, e.Store)
		return Progress{rest, true}, err
	}
	progress, err := r.readPages(ctx, tx, before, e, limit, each)
	if err != nil {
		return progress, err
	}
	// Only now is the store locked, so it may have been another that was read.
	after, err := r.Locate(ctx, tx, e.Store)
	if err == nil && after != before {
		err = ErrAltered
	}
	return progress, err
}

// Location says how to read a store. It is zero if that is no longer the table's.
type Location struct {
	file uint32
	name string
	// bounds is set for a partition that the role may read only through its root.
	bounds string
}

// Found reports whether the store is still the table's.
func (l Location) Found() bool { return l.file != 0 }

// Locate finds one of the table's stores.
func (r Reader) Locate(ctx context.Context, tx pgx.Tx, store uint32) (Location, error) {
	return r.locate(ctx, tx, store, "NULL")
}

// inPageOrder leaves the planner only the plan that returns rows in the order of their places.
const inPageOrder = `ARRAY[set_config('enable_tidscan', 'on', true), set_config('enable_seqscan', 'off', true), set_config('enable_indexscan', 'off', true),
	set_config('enable_bitmapscan', 'off', true), set_config('synchronize_seqscans', 'off', true), set_config('max_parallel_workers_per_gather', '0', true)]`

// locate evaluates an expression too, which saves a round trip.
func (r Reader) locate(ctx context.Context, tx pgx.Tx, store uint32, also string) (l Location, err error) {
	err = tx.QueryRow(ctx, `
		SELECT coalesce(pg_relation_filenode(oid), 0::oid), oid::regclass::text, CASE
			WHEN oid = $2 OR has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE') AND NOT row_security_active(oid) THEN ''
			ELSE coalesce(pg_get_partition_constraintdef(oid), 'true') END, `+also+`
		FROM pg_class WHERE oid = $1 AND (oid = $2 OR pg_partition_root(oid) = $2)`, store, r.Table.Shape.OID).Scan(&l.file, &l.name, &l.bounds, nil)
	if errors.Is(err, pgx.ErrNoRows) {
		return Location{}, nil
	}
	return l, err
}

// QueryAt selects the rows of one store. It selects none if the store's name is another's by then.
func (r Reader) QueryAt(at Location, store uint32) *Query {
	q := r.Query()
	if at.bounds != "" {
		return q.Where(at.bounds).Where(q.names(r.Table.Name.SQL(), r.Table.Shape.OID))
	}
	q.from = "ONLY " + at.name
	return q.Where(q.names(at.name, store))
}

func (r Reader) readPages(ctx context.Context, tx pgx.Tx, at Location, e catalog.Extent, limit int, each Each) (Progress, error) {
	end := e.Page + min(e.End-e.Page, maxPages)
	q := r.QueryAt(at, e.Store).Also("ctid").Where(fmt.Sprintf("ctid > '(%d,%d)' AND ctid < '(%d,0)'", e.Page, e.Item, end)).Limit(limit)
	if at.bounds != "" {
		q.Where(fmt.Sprintf("tableoid = '%d'", e.Store))
	}
	var place []byte
	width, more := len(r.Columns), true
	err := q.Each(ctx, tx, func(values [][]byte) (_ bool, err error) {
		place, limit = append(place[:0], values[width]...), limit-1
		more, err = each(values[:width])
		return more, err
	})
	switch {
	case err != nil:
	case !more || limit == 0:
		_, err = fmt.Sscanf(string(place), "(%d,%d)", &e.Page, &e.Item)
	case end == e.End:
		return Progress{}, nil
	default:
		e.Page, e.Item = end, 0
	}
	return Progress{Rest: []catalog.Extent{e}}, err
}

// readByKey never stops between keys that compare as equal. An index can tell apart
// what the type's own order does not.
func (r Reader) readByKey(ctx context.Context, tx pgx.Tx, e catalog.Extent, limit int, each Each) (Progress, error) {
	// Stale statistics must not make each read sort the table.
	if _, err := tx.Exec(ctx, "SET LOCAL enable_sort = off"); err != nil {
		return Progress{}, err
	}
	key := r.Table.Shape.Named(r.Table.Shape.Key)
	q := r.Query().Compare(key, ">", e.After).Order(key, limit).Also("pg_catalog.rank() OVER (ORDER BY " + cast(names(key), key) + ")")
	for _, c := range key {
		// Under an alias of its own, a column that is selected twice is not ambiguous.
		q.Also(record.Identifier(c.Name) + fmt.Sprintf(" AS pgcdc_key_%d", c.Number))
	}
	width, more, rank := len(r.Columns), true, ""
	e.After = make([]string, len(key))
	err := q.Each(ctx, tx, func(values [][]byte) (_ bool, err error) {
		if !more && string(values[width]) != rank {
			return false, nil
		}
		rank, limit = string(values[width]), limit-1
		for i := range key {
			e.After[i] = string(values[width+1+i])
		}
		wanted, err := each(values[:width])
		more = more && wanted
		return true, err
	})
	if more && limit > 0 {
		return Progress{}, err
	}
	return Progress{Rest: []catalog.Extent{e}}, err
}

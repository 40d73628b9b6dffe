package toast

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"pgcdc/catalog"
	"pgcdc/internal/source/postgres"
	"pgcdc/record"
)

// view is what the live catalog says of the rows under one description of a relation. A
// backlog may not have reached its names.
type view struct {
	relation *catalog.Relation
	leaf     bool

	// table is nil if it is gone.
	table *catalog.Table
	// unsure says that the rows' own transaction may have altered the table, and cannot be seen yet.
	unsure bool
	// outdated says that the table may no longer be as described.
	outdated bool
	// showsWriter says that the role may read the system columns, which a grant of
	// only some columns does not include.
	showsWriter bool
	location    postgres.Location

	// columns has each field's column as it is now, or one without a name if that is not certain.
	columns []catalog.Column
	// recallable says of each field that earlier records mean the same column by it, and that the
	// stream has carried every write of that since the table's fingerprint.
	recallable []bool
}

// Reconsider must be called whenever the table has a new fingerprint.
func (f *Filler) Reconsider() { clear(f.views) }

// lookAtCatalog gives each want its view.
func (l *Lookup) lookAtCatalog() error {
	// latest has each new view's last transaction.
	latest := map[*view]uint32{}
	for _, w := range l.wants {
		w.view = l.views[w.Relation.OID]
		_, isNew := latest[w.view]
		// No new description follows the renaming of a label.
		hasLabels := slices.ContainsFunc(w.missing, func(i int) bool { return len(l.Mapping.Target.Columns()[i].Type.Labels) > 0 })
		if w.view == nil || w.view.relation != w.Relation || !isNew && (w.view.unsure || w.view.outdated || hasLabels) {
			w.view, isNew = &view{relation: w.Relation, leaf: w.Leaf}, true
			l.views[w.Relation.OID] = w.view
		}
		if isNew {
			latest[w.view] = w.XID
		}
	}
	for v, xid := range latest {
		if err := l.Waiter.Await("the catalog", func(ctx context.Context) error { return l.describe(ctx, v, xid) }); err != nil {
			return err
		}
		l.judge(v)
	}
	return nil
}

func (f *Filler) describe(ctx context.Context, v *view, xid uint32) (err error) {
	oid, leaf := f.Mapping.Version.Shape.OID, uint32(0)
	if v.leaf {
		leaf = v.relation.OID
	}
	if v.unsure, err = f.db.Altering(ctx, xid, oid, leaf); v.unsure || err != nil {
		return err
	}
	return f.db.Consistently(ctx, func(tx pgx.Tx) (err error) {
		if v.table, err = f.db.TableWith(ctx, tx, oid, leaf); v.table == nil {
			return err
		}
		return tx.QueryRow(ctx, `SELECT coalesce(bool_and(has_column_privilege($1::oid, name, 'SELECT')), false) FROM unnest('{xmin,cmin,xmax}'::text[]) name`,
			oid).Scan(&v.showsWriter)
	})
}

// judge holds a view against what is known of the table. One that has been dropped is taken at its word.
func (f *Filler) judge(v *view) {
	stored, fields := f.Stored, f.Mapping.Target.Columns()
	known := !v.unsure && stored.Fingerprint != nil
	v.columns, v.recallable = make([]catalog.Column, len(fields)), slices.Repeat([]bool{known}, len(fields))
	if v.table == nil {
		return
	}
	var continuity catalog.Continuity
	if known {
		continuity = v.table.ContinuitySince(stored.Fingerprint, &stored.Evidence)
	}
	before := stored.Confirmed(v.table.Shape.OID)
	meanings := catalog.Between(before, &v.table.Fingerprint).Meanings(v.relation, v.leaf)
	for i, c := range fields {
		numbers := meanings[c.Name]
		mayBeAnother := slices.ContainsFunc(numbers, func(n int16) bool { return n != c.Number && int(n) <= before.Attributes })
		v.recallable[i] = known && !mayBeAnother && continuity.Holds(c)
		if continuity.TypesAltered && !c.Type.BuiltIn() {
			continue // the table would print it with today's labels
		}
		for _, now := range v.table.Shape.Columns {
			if len(numbers) == 1 && now.Number == numbers[0] && readsAlike(c.Type, now.Type) {
				c.Name, c.Number, c.Stamp = now.Name, now.Number, now.Stamp
				v.columns[i] = c
			}
		}
	}
}

func readsAlike(a, b catalog.Type) bool {
	return a.OID == b.OID && (a.Modifier == b.Modifier || a.Field("").Refinement != record.Decimal)
}

// readable returns those of some fields whose columns are certain, and those columns.
func (v *view) readable(fields []int) (kept []int, columns []catalog.Column) {
	for _, i := range fields {
		if v.columns[i].Name != "" {
			kept, columns = append(kept, i), append(columns, v.columns[i])
		}
	}
	return kept, columns
}

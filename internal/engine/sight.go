package engine

import (
	"slices"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/internal/mapping"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// touchedColumns lists the columns that may have been renamed or dropped since the latest
// version of a table that leaves some out.
func (b *binder) touchedColumns(t *state.Table, xid uint32) (touched []catalog.Column, err error) {
	latest := t.History.Latest()
	if latest == nil || !mapping.SettingsOf(b.cfg, t.Name).Withholds() {
		return nil, nil
	}
	if _, err := b.db.AwaitVisible(b.ctx, xid); err != nil {
		return nil, err
	}
	stamps, err := live.Stamps(b.ctx, b.db, latest.Shape.OID)
	return latest.Shape.Touched(stamps), err
}

// secretsTouched reports whether the stream may show a column that is left out under the
// name of one that is published.
func (b *binder) secretsTouched(t *state.Table, xid uint32) (bool, error) {
	touched, err := b.touchedColumns(t, xid)
	return slices.ContainsFunc(touched, func(c catalog.Column) bool {
		return !mapping.SettingsOf(b.cfg, t.Name).Publishes(&t.History.Latest().Shape, c)
	}), err
}

func (b *binder) touchedRoots(xid uint32) (roots map[record.Table][]catalog.Column, err error) {
	roots = map[record.Table][]catalog.Column{}
	for _, t := range b.state.Tables {
		if t.Partitioned() && !t.Absent && err == nil {
			roots[t.Name], err = b.touchedColumns(t, xid)
		}
	}
	return roots, err
}

// sight finds the shape of a relation's rows. They lie between the table's last finding
// and the live catalog, which both say something of their columns.
func (b *binder) sight(r *catalog.Relation, leaf bool, t *state.Table, xid uint32) (seen migration.Sighting, err error) {
	last := &catalog.Shape{}
	if latest := t.History.Latest(); latest != nil {
		last = &latest.Shape
	}
	now, err := b.describe(r, leaf, last.OID, xid)
	if err != nil {
		return seen, err
	}
	oid := r.OID
	if leaf {
		oid = last.OID
	}
	var after *catalog.Fingerprint
	if now != nil {
		oid, after = now.Shape.OID, &catalog.Fingerprint{Shape: t.History.Trace(now.Shape), Attributes: now.Attributes}
	}
	before := &catalog.Fingerprint{Shape: t.History.Confirmed(oid)}
	if t.Fingerprint != nil && t.Fingerprint.Shape.OID == oid {
		before.Attributes = t.Fingerprint.Attributes
	}
	interval := catalog.Between(before, after)
	seen.Detached = now == nil || !now.Original
	if seen.Detached && !leaf && len(b.state.TablesOf(oid)) == 0 {
		if seen.TouchedRoots, err = b.touchedRoots(xid); err != nil {
			return seen, err
		}
	}
	if now != nil && r.Fits(&now.Shape, leaf) {
		seen.Shape = interval.Doubt(now.Shape, r, leaf)
		return seen, nil
	}
	if now != nil && last.OID != oid {
		last = &now.Shape // better than nothing, or than another table
	}
	types, err := live.Types(b.ctx, b.db, r, last.Columns)
	if err != nil {
		return seen, err
	}
	shape, identified := r.Infer(last, interval, types, leaf)
	if !identified {
		return seen, catalog.Problem{Kind: catalog.Unsafe, Cause: "it had no usable replica identity"}
	}
	seen.Shape = interval.Doubt(shape, r, leaf)
	return seen, nil
}

// describe reads the live catalog of a relation's table, or of lastRoot if it has left that.
// It returns nil if the table is gone, or if the catalog is older than the relation's rows.
func (b *binder) describe(r *catalog.Relation, leaf bool, lastRoot, xid uint32) (*catalog.Table, error) {
	visible, err := b.db.AwaitVisible(b.ctx, xid)
	if err != nil {
		return nil, err
	}
	oid := r.OID
	if leaf {
		if oid, err = live.Root(b.ctx, b.db, r.OID); err != nil {
			return nil, err
		}
		if oid == 0 || oid == r.OID { // it has been dropped or detached since
			oid = lastRoot
		}
	}
	now, err := b.db.Describe(b.ctx, oid)
	if now != nil && !visible && !r.Fits(&now.Shape, leaf) {
		return nil, err
	}
	return now, err
}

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

// secretsTouched reports whether a column that is left out may have been renamed or dropped.
// The stream can then show its values under the name of one that is published.
func (b *binder) secretsTouched(t *state.Table, xid uint32) (bool, error) {
	latest, settings := t.History.Latest(), mapping.SettingsOf(b.cfg, t.Name)
	if latest == nil || !settings.Withholds() {
		return false, nil
	}
	if _, err := b.db.AwaitVisible(b.ctx, xid); err != nil {
		return false, err
	}
	stamps, err := live.Stamps(b.ctx, b.db, latest.Shape.OID)
	return slices.ContainsFunc(latest.Shape.Columns, func(c catalog.Column) bool {
		return !settings.Publishes(&latest.Shape, c) && (c.Stamp == 0 || c.Stamp != stamps[c.Number])
	}), err
}

// doubtfulRoots asks of a table that is still there that it has the root's key, or any
// migration of a secret would block the former partitions of other tables.
func (b *binder) doubtfulRoots(now *catalog.Table, xid uint32) (roots []record.Table, err error) {
	lacks := func(name string) bool {
		return now != nil && !slices.ContainsFunc(now.Shape.Columns, func(c catalog.Column) bool { return c.Name == name })
	}
	for _, t := range b.state.Tables {
		if !t.Partitioned() || t.Absent || len(t.History) == 0 || slices.ContainsFunc(t.History.Latest().Shape.Key, lacks) {
			continue
		}
		touched, err := b.secretsTouched(t, xid)
		if err != nil {
			return nil, err
		}
		if touched {
			roots = append(roots, t.Name)
		}
	}
	return roots, nil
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
		if seen.DoubtfulRoots, err = b.doubtfulRoots(now, xid); err != nil {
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

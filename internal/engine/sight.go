package engine

import (
	"context"
	"slices"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/internal/config"
	"pgcdc/internal/engine/lane"
	"pgcdc/internal/mapping"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// sighter finds the shape of a relation's rows, which lie between the table's last finding and
// the live catalog. It has its own copy of what it needs of the state, so it can run beside the loop.
type sighter struct {
	cfg *config.Config
	db  *postgres.DB
	lane.Source
	xid uint32

	table state.Table
	// roots has the latest shapes of the partitioned tables that leave columns out. It is nil
	// if the relation has belonged to a table before.
	roots map[record.Table]*catalog.Shape
	// gone has those of them that have lost their names, and may go on under others.
	gone map[record.Table]bool
}

func newSighter(cfg *config.Config, db *postgres.DB, st *state.State, t *state.Table, source lane.Source, xid uint32) *sighter {
	s := &sighter{cfg: cfg, db: db, Source: source, xid: xid}
	s.table = state.Table{Name: t.Name, History: slices.Clone(t.History), Fingerprint: t.Fingerprint}
	if source.Leaf || len(st.TablesOf(source.OID)) > 0 {
		return s
	}
	s.roots, s.gone = map[record.Table]*catalog.Shape{}, map[record.Table]bool{}
	for _, root := range st.Tables {
		if root.Partitioned() && len(root.History) > 0 && mapping.SettingsOf(cfg, root.Name).Withholds() {
			s.roots[root.Name], s.gone[root.Name] = &root.History.Latest().Shape, root.Absent
		}
	}
	return s
}

// touchedColumns lists the columns of a shape that may have been renamed or dropped.
func (s *sighter) touchedColumns(ctx context.Context, shape *catalog.Shape) ([]catalog.Column, error) {
	if _, err := s.db.AwaitVisible(ctx, s.xid); err != nil {
		return nil, err
	}
	stamps, err := live.Stamps(ctx, s.db, shape.OID)
	return shape.Touched(stamps), err
}

// SecretsTouched reports whether the stream may show a column that is left out under the
// name of one that is published.
func (s *sighter) SecretsTouched(ctx context.Context) (bool, error) {
	shape, settings := &s.table.History.Latest().Shape, mapping.SettingsOf(s.cfg, s.table.Name)
	touched, err := s.touchedColumns(ctx, shape)
	return slices.ContainsFunc(touched, func(c catalog.Column) bool { return !settings.Publishes(shape, c) }), err
}

// Sight implements [table.Sighter].
func (s *sighter) Sight(ctx context.Context) (seen migration.Sighting, err error) {
	last := &catalog.Shape{}
	if latest := s.table.History.Latest(); latest != nil {
		last = &latest.Shape
	}
	now, err := s.describe(ctx, last.OID)
	if err != nil {
		return seen, err
	}
	oid := s.OID
	if s.Leaf {
		oid, seen.Partition = last.OID, s.OID
	}
	var after *catalog.Fingerprint
	if now != nil {
		oid, after = now.Shape.OID, &catalog.Fingerprint{Shape: s.table.History.Trace(now.Shape), Attributes: now.Attributes}
	}
	interval := catalog.Between(s.table.Confirmed(oid), after)

	seen.Detached = now == nil || !now.Original
	if seen.Detached {
		if seen.TouchedRoots, err = s.touchedRoots(ctx); err != nil {
			return seen, err
		}
	}
	if now != nil && s.Fits(&now.Shape, s.Leaf) {
		seen.Shape = interval.Doubt(now.Shape, s.Relation, s.Leaf)
		return seen, nil
	}
	if now != nil && last.OID != oid {
		last = &now.Shape // better than nothing, or than another table
	}
	types, err := live.Types(ctx, s.db, s.Relation, last.Columns)
	if err != nil {
		return seen, err
	}
	shape, identified := s.Infer(last, interval, types, s.Leaf)
	if !identified && s.cfg.For(s.table.Name).Outbox == nil { // an insert needs no identity
		return seen, catalog.Problem{Kind: catalog.Unsafe, Cause: "it had no usable replica identity"}
	}
	seen.Shape = interval.Doubt(shape, s.Relation, s.Leaf)
	return seen, nil
}

func (s *sighter) touchedRoots(ctx context.Context) (touched map[record.Table][]catalog.Column, err error) {
	touched = map[record.Table][]catalog.Column{}
	for name, shape := range s.roots {
		if s.gone[name] {
			if root, err := live.Root(ctx, s.db, shape.OID); err != nil {
				return nil, err
			} else if root == 0 {
				continue // it was dropped before the last poll
			}
		}
		if touched[name], err = s.touchedColumns(ctx, shape); err != nil {
			return nil, err
		}
	}
	return touched, nil
}

// describe reads the live catalog of the relation's table, or of lastRoot if it has left that.
// It returns nil if the table is gone, or if the catalog is older than the relation's rows.
func (s *sighter) describe(ctx context.Context, lastRoot uint32) (*catalog.Table, error) {
	visible, err := s.db.AwaitVisible(ctx, s.xid)
	if err != nil {
		return nil, err
	}
	oid := s.OID
	if s.Leaf {
		if oid, err = live.Root(ctx, s.db, s.OID); err != nil {
			return nil, err
		}
		if oid == 0 || oid == s.OID { // it has been dropped or detached since
			oid = lastRoot
		}
	}
	now, err := s.db.Describe(ctx, oid)
	if now != nil && !visible && !s.Fits(&now.Shape, s.Leaf) {
		return nil, err
	}
	return now, err
}

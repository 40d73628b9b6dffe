package engine

import (
	"context"
	"slices"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/decode"
	"pgcdc/internal/config"
	"pgcdc/internal/engine/table"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/source/selection"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// binder finds the table that a relation of the stream belongs to. It reads the state
// and the live catalog, and changes neither.
type binder struct {
	ctx     context.Context
	cfg     *config.Config
	db      *postgres.DB
	decoder *decode.Decoder
	tables  *table.Set
	state   *state.State
	// resumed is where the session took over. Before it, only lagging tables have rows to publish.
	resumed record.Position
}

// bind tells the decoder what to do with a relation's rows from a position on.
func (b *binder) bind(r *catalog.Relation, at record.Origin) error {
	t, leaf, err := b.owner(r, at)
	switch {
	case err != nil:
		return err
	case t == nil && at.Position.Before(b.resumed):
		return b.decoder.Bind(r.OID, nil, b.resumed)
	case t == nil:
		return b.decoder.Bind(r.OID, nil, decode.Forever)
	case at.Position.Before(t.Resume()):
		return b.decoder.Bind(r.OID, nil, t.Resume())
	}
	target, err := t.Bind(r, leaf, at, func() (catalog.Shape, error) { return b.shapeOf(r, leaf, t.Latest()) })
	if err != nil {
		return err
	}
	return b.decoder.Bind(r.OID, target, decode.Forever)
}

func (b *binder) truncate(relations []*catalog.Relation, at record.Origin) error {
	var tables []*table.Table
	oids := map[uint32]bool{}
	for _, r := range relations {
		t, _, err := b.owner(r, at)
		if err != nil {
			return err
		}
		oids[r.OID] = true
		if t != nil && !slices.Contains(tables, t) {
			tables = append(tables, t)
		}
	}
	return table.Truncate(tables, oids, at)
}

// shapeOf finds the shape of a relation's rows. The live catalog adds to it only if it
// still describes these rows. latest may be nil.
func (b *binder) shapeOf(r *catalog.Relation, leaf bool, latest *catalog.Version) (shape catalog.Shape, err error) {
	before, oid := &catalog.Shape{}, r.OID
	if latest != nil {
		before = &latest.Shape
	}
	if leaf {
		if oid, err = live.Root(b.ctx, b.db, r.OID); err != nil {
			return shape, err
		}
		if oid == 0 || oid == r.OID { // it has been dropped or detached since
			oid = before.OID
		}
	}
	now, err := b.db.Table(b.ctx, b.db, oid)
	if err != nil {
		return shape, err
	}
	if now != nil && r.Fits(&now.Shape, leaf) {
		return now.Shape, nil
	}
	if now != nil && before.OID != oid {
		before = &now.Shape // better than nothing, or than another table
	}
	types, err := live.Types(b.ctx, b.db, r, before.Columns)
	if err != nil {
		return shape, err
	}
	shape, identified := r.Infer(before, types, leaf)
	if !identified {
		return shape, catalog.Problem{Kind: catalog.Unsafe, Cause: "it had no usable replica identity"}
	}
	return shape, nil
}

// owner finds the table whose topic a relation's rows belong on, or nil.
func (b *binder) owner(r *catalog.Relation, at record.Origin) (t *table.Table, leaf bool, err error) {
	stored, leaf := b.state.Owner(r, at.Position)
	switch {
	case stored != nil && (leaf || !stored.Absent || at.Position.Before(b.resumed)):
		t = b.tables.Get(stored.Name)
	case at.Position.Before(b.resumed):
		return nil, false, nil
	default:
		t, leaf, err = b.newOwner(r, at)
		if t != nil && leaf {
			t.Attach(r.OID, at.Position.Commit)
		}
	}
	if t == nil || t.Polled() || !b.cfg.Selects(t.Name()) {
		return nil, false, err
	}
	return t, leaf, err
}

// newOwner places a relation that the watcher has not yet reported as it is now.
func (b *binder) newOwner(r *catalog.Relation, at record.Origin) (_ *table.Table, leaf bool, err error) {
	renamed := b.tables.WithOID(r.OID)
	if renamed != nil && renamed.Name() != r.Name {
		if err := renamed.Renamed(); err != nil {
			return nil, false, err
		}
	}
	root, err := b.rootOf(r.OID, at.XID)
	switch {
	case err != nil:
		return nil, false, err
	case renamed == nil && root == 0:
		if t := b.onlyRootFor(r); t != nil {
			return t, true, nil
		}
	case renamed == nil && root != r.OID:
		t, err := b.rootTable(root)
		return t, true, err
	}
	if selected, err := b.selects(r.Name, r.OID); !selected {
		return nil, false, err
	}
	t := b.tables.Get(r.Name)
	t.Doubt("another table took its name")
	return t, false, nil
}

// rootOf is [live.Root] for a relation that a transaction may have made, and that
// the stream can show before the catalog does.
func (b *binder) rootOf(oid, xid uint32) (uint32, error) {
	if root, err := live.Root(b.ctx, b.db, oid); root != 0 || err != nil {
		return root, err
	}
	if err := b.db.AwaitVisible(b.ctx, xid); err != nil {
		return 0, err
	}
	return live.Root(b.ctx, b.db, oid)
}

// selects chooses as the watcher would, for a table that a publication of all
// tables has brought before the next poll.
func (b *binder) selects(name record.Table, oid uint32) (bool, error) {
	if !b.cfg.Selects(name) {
		return false, nil
	}
	var history catalog.History
	if stored := b.state.Tables[name]; stored != nil {
		history = stored.History
	}
	if selection.Insists(b.cfg, name, history) {
		return true, nil
	}
	member, err := live.InExtension(b.ctx, b.db, oid)
	return !member && err == nil, err
}

func (b *binder) rootTable(oid uint32) (*table.Table, error) {
	if t := b.tables.WithOID(oid); t != nil {
		return t, nil
	}
	root, err := b.db.Table(b.ctx, b.db, oid)
	if root == nil {
		return nil, err
	}
	if selected, err := b.selects(root.Name, oid); !selected {
		return nil, err
	}
	return b.tables.Get(root.Name), nil
}

// onlyRootFor places a relation that was made and dropped unseen. In pgcdc's own
// publication that can only have been a partition.
func (b *binder) onlyRootFor(r *catalog.Relation) *table.Table {
	if !b.db.Managed {
		return nil
	}
	roots := b.tables.RootsThatFit(r)
	if len(roots) > 1 {
		roots = slices.DeleteFunc(roots, func(t *table.Table) bool { return t.Name().Schema != r.Name.Schema })
	}
	if len(roots) != 1 {
		return nil
	}
	return roots[0]
}

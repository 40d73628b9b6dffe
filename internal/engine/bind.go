package engine

import (
	"context"
	"slices"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/decode"
	"pgcdc/internal/config"
	"pgcdc/internal/engine/table"
	"pgcdc/internal/mapping/migration"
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
	// met has the last description of each relation, to tell a new one.
	met map[uint32]*catalog.Relation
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
	stored := b.state.Tables[t.Name()]
	doubtful, err := b.secretsTouched(stored, at.XID)
	if err != nil {
		return err
	}
	sight := func() (migration.Sighting, error) { return b.sight(r, leaf, stored, at.XID) }
	target, err := t.Bind(table.Description{Relation: r, Leaf: leaf, Doubtful: doubtful, Sight: sight}, at)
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

// owner finds the table whose topic a relation's rows belong on, or nil.
func (b *binder) owner(r *catalog.Relation, at record.Origin) (t *table.Table, leaf bool, err error) {
	isNew := b.met[r.OID] != r
	b.met[r.OID] = r
	stored, leaf := b.state.Owner(r, at.Position)
	switch {
	case stored != nil && (leaf || at.Position.Before(b.resumed)):
		t = b.tables.Get(stored.Name)
	case at.Position.Before(b.resumed):
		return nil, false, nil
	default:
		t, leaf, err = b.presentOwner(r, isNew, at)
		if t != nil && leaf {
			t.Attach(r.OID, at.Position.Commit)
		}
	}
	if t == nil || t.Polled() || !b.cfg.Selects(t.Name()) {
		return nil, false, err
	}
	return t, leaf, err
}

// presentOwner believes a relation's name only if the stream has just given it. Postgres does
// not describe a relation again when its schema is renamed, so later findings know better.
func (b *binder) presentOwner(r *catalog.Relation, isNew bool, at record.Origin) (_ *table.Table, leaf bool, err error) {
	var named *table.Table
	holders := b.tables.WithOID(r.OID)
	for _, t := range holders {
		switch {
		case t.Name() == r.Name:
			named = t
		case isNew:
			if err := t.Renamed(); err != nil {
				return nil, false, err
			}
		case b.state.Tables[t.Name()].Fingerprint != nil:
			return t, false, nil
		}
	}
	former := b.state.Tables[r.Name]
	if lostName := !isNew && former != nil && former.HasBeen(r.OID); named != nil || lostName {
		return named, false, nil
	}
	return b.newOwner(r, len(holders) > 0, at)
}

// newOwner places a relation that the watcher has not yet reported as it is now.
func (b *binder) newOwner(r *catalog.Relation, renamed bool, at record.Origin) (_ *table.Table, leaf bool, err error) {
	root, err := b.rootOf(r.OID, at.XID)
	switch {
	case err != nil:
		return nil, false, err
	case !renamed && root == 0:
		if t := b.onlyRootFor(r); t != nil {
			return t, true, nil
		}
	case !renamed && root != r.OID:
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
	if _, err := b.db.AwaitVisible(b.ctx, xid); err != nil {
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
	if holders := b.tables.WithOID(oid); len(holders) > 0 {
		return holders[0], nil
	}
	root, err := b.db.Describe(b.ctx, oid)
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

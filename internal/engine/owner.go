package engine

import (
	"cmp"
	"context"
	"slices"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/decode"
	"pgcdc/internal/engine/table"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/source/selection"
	"pgcdc/record"
)

// known returns a relation's place at a position, if that takes no query.
func (r *router) known(relation *catalog.Relation, at record.Position) (placement, bool) {
	p, placed := r.placed[relation.OID]
	named := p.table != nil && p.table.Name() == relation.Name
	switch {
	case placed && at.Before(p.until) && (r.met[relation.OID] == relation || p.leaf || named):
	case placed && (p.former != nil || at.Before(p.until)):
		return p, false
	default:
		if p, placed = r.placeByState(relation, at); !placed {
			return p, false
		}
	}
	r.placed[relation.OID], r.met[relation.OID] = p, relation
	return p, true
}

// placeByState is for a relation that no finding of this session has been about.
func (r *router) placeByState(relation *catalog.Relation, at record.Position) (placement, bool) {
	stored, leaf := r.state.Owner(relation, at)
	holders := r.tables.WithOID(relation.OID)
	switch first := r.tables.FirstResume(); {
	case at.Before(first):
		return placement{until: first}, true
	case stored != nil && (leaf || at.Before(r.resumed)):
		return r.placement(r.tables.Get(stored.Name), leaf, at), true
	case len(holders) == 1 && holders[0].Name() == relation.Name:
		return r.placement(holders[0], false, at), true
	}
	return placement{}, false
}

func (r *router) placement(t *table.Table, leaf bool, at record.Position) placement {
	p := placement{until: decode.Forever}
	if at.Before(r.resumed) {
		p.until = r.resumed
	}
	if t != nil && !t.Polled() && r.cfg.Selects(t.Name()) {
		p.table, p.leaf = t, leaf
	}
	return p
}

// placeFound takes a finding's word on which relations are its table's.
func (r *router) placeFound(f watch.Finding, at record.Origin) {
	if f.Table != nil && len(f.Table.Problems) > 0 {
		return
	}
	t, has := r.tables.Get(f.Name), map[uint32]bool{}
	if f.Table != nil {
		for _, oid := range f.Table.Relations() {
			has[oid] = true
			r.move(oid, r.placement(t, oid != f.Table.Shape.OID, at.Position), at)
		}
	}
	for _, oid := range r.relationsOf(t) {
		if has[oid] {
			continue
		}
		// The rows of a table that has lost its name are passed over until they are described anew.
		lost := placement{former: t, until: decode.Forever}
		if p, placed := r.placed[oid]; p.leaf || !placed {
			lost.until = record.Position{}
		}
		r.move(oid, lost, at)
	}
}

// relationsOf lists the relations whose rows would now go to a table.
func (r *router) relationsOf(t *table.Table) []uint32 {
	var oids []uint32
	for oid, p := range r.placed {
		if p.table == t {
			oids = append(oids, oid)
		}
	}
	stored := r.state.Tables[t.Name()]
	for oid, spans := range stored.Leaves {
		if spans.Open() {
			oids = append(oids, oid)
		}
	}
	if v := t.Latest(); v != nil && !stored.Absent {
		oids = append(oids, v.Shape.OID)
	}
	return slices.DeleteFunc(oids, func(oid uint32) bool {
		p, placed := r.placed[oid]
		return placed && p.table != t
	})
}

// move gives a relation a place.
func (r *router) move(oid uint32, to placement, at record.Origin) {
	from := r.placed[oid]
	if former := cmp.Or(from.table, from.former); former != nil && to.table != nil {
		to.table.Follow(former, at)
	}
	if from != to {
		r.decoder.UnbindRelation(oid)
	}
	r.placed[oid] = to
}

// place finds a relation's table. It is for the router's lane.
func (r *router) place(relation *catalog.Relation, at record.Origin) error {
	isNew := r.met[relation.OID] != relation
	t, leaf, err := r.presentOwner(relation, isNew, at)
	if err != nil {
		return err
	}
	p := r.placement(t, leaf, at.Position)
	if p.table != nil {
		p.table.Hold(at, r.lane)
		if leaf {
			p.table.NotePartitioned()
		}
	}
	r.move(relation.OID, p, at)
	r.met[relation.OID] = relation
	return nil
}

// holders lists the tables that a relation is. There are several between a rename and the findings about it.
func (r *router) holders(oid uint32) []*table.Table {
	switch p := r.placed[oid]; {
	case p.former != nil || p.leaf:
		return nil
	case p.table != nil && p.until == decode.Forever:
		return []*table.Table{p.table}
	}
	return r.tables.WithOID(oid)
}

// presentOwner believes a relation's name only if the stream has just given it. Postgres does
// not describe a relation again when its schema is renamed, so later findings know better.
func (r *router) presentOwner(relation *catalog.Relation, isNew bool, at record.Origin) (_ *table.Table, leaf bool, err error) {
	var named *table.Table
	holders := r.holders(relation.OID)
	for _, t := range holders {
		switch {
		case t.Name() == relation.Name:
			named = t
		case isNew:
			// Its later rows go to the other name, so it is in doubt should it come back.
			t.Doubt(table.Renamed, at)
		case r.state.Tables[t.Name()].Fingerprint != nil:
			return t, false, nil
		}
	}
	former := r.state.Tables[relation.Name]
	if lostName := !isNew && former != nil && former.HasBeen(relation.OID); named != nil || lostName {
		return named, false, nil
	}
	return r.newOwner(relation, len(holders) > 0, at)
}

// newOwner places a relation that the watcher has not yet reported as it is now.
func (r *router) newOwner(relation *catalog.Relation, renamed bool, at record.Origin) (_ *table.Table, leaf bool, err error) {
	root, err := r.rootOf(relation.OID, at.XID)
	switch {
	case err != nil:
		return nil, false, err
	case !renamed && root == 0:
		if t := r.onlyRootFor(relation); t != nil {
			return t, true, nil
		}
	case !renamed && root != relation.OID:
		t, err := r.rootTable(root)
		return t, true, err
	}
	if selected, err := r.selects(relation.Name, relation.OID); !selected {
		return nil, false, err
	}
	t := r.tables.Get(relation.Name)
	t.Doubt("another table took its name", at)
	return t, false, nil
}

func (r *router) askCatalog(query func(context.Context) error) error {
	return r.lane.Await("the catalog, to tell whose a new relation is", query)
}

// rootOf is [live.Root] for a relation that a transaction may have made, and that
// the stream can show before the catalog does.
func (r *router) rootOf(oid, xid uint32) (root uint32, err error) {
	err = r.askCatalog(func(ctx context.Context) (err error) {
		if root, err = live.Root(ctx, r.db, oid); root != 0 || err != nil {
			return err
		}
		if _, err = r.db.AwaitVisible(ctx, xid); err == nil {
			root, err = live.Root(ctx, r.db, oid)
		}
		return err
	})
	return root, err
}

// selects chooses as the watcher would, for a table that a publication of all
// tables has brought before the next poll.
func (r *router) selects(name record.Table, oid uint32) (bool, error) {
	if !r.cfg.Selects(name) {
		return false, nil
	}
	var history catalog.History
	if stored := r.state.Tables[name]; stored != nil {
		history = stored.History
	}
	if selection.Insists(r.cfg, name, history) {
		return true, nil
	}
	var member bool
	err := r.askCatalog(func(ctx context.Context) (err error) {
		member, err = live.InExtension(ctx, r.db, oid)
		return err
	})
	return !member && err == nil, err
}

func (r *router) rootTable(oid uint32) (*table.Table, error) {
	if holders := r.holders(oid); len(holders) > 0 {
		return holders[0], nil
	}
	var root *catalog.Table
	err := r.askCatalog(func(ctx context.Context) (err error) {
		root, err = r.db.Describe(ctx, oid)
		return err
	})
	if err != nil || root == nil {
		return nil, err
	}
	if selected, err := r.selects(root.Name, oid); !selected {
		return nil, err
	}
	return r.tables.Get(root.Name), nil
}

// onlyRootFor places a relation that was made and dropped unseen. In pgcdc's own
// publication that can only have been a partition.
func (r *router) onlyRootFor(relation *catalog.Relation) *table.Table {
	if !r.db.Managed {
		return nil
	}
	roots := r.tables.RootsThatFit(relation)
	if len(roots) > 1 {
		roots = slices.DeleteFunc(roots, func(t *table.Table) bool { return t.Name().Schema != relation.Name.Schema })
	}
	if len(roots) != 1 {
		return nil
	}
	return roots[0]
}

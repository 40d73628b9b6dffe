package engine

import (
	"errors"
	"log/slog"
	"slices"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/decode"
	"pgcdc/internal/engine/toast"
	"pgcdc/internal/source/selection"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// bind gives a relation's rows the version that they have at a position.
func (s *session) bind(r *catalog.Relation, at record.Origin) error {
	t, leaf, err := s.owner(r, at)
	switch {
	case err != nil:
		return err
	case t == nil:
		return s.decoder.Bind(r.OID, nil, s.skipUntil(at))
	case at.Position.Before(t.resume):
		return s.decoder.Bind(r.OID, nil, t.resume)
	}
	if err := s.drain(t, true); err != nil {
		return err
	}
	if v := t.History.Latest(); v == nil || t.mapping == nil || !t.settings.Made(v) || !r.Fits(&v.Shape, leaf) {
		err := s.adoptRelation(t, r, leaf, at)
		if problem, ok := errors.AsType[catalog.Problem](err); ok {
			slog.Warn("rows are being passed over, and the table will be copied again", "table", t.Name, "position", at.Position, "reason", problem.Cause)
			s.recheck(t, problem.Cause)
			return s.decoder.Bind(r.OID, nil, decode.Forever)
		}
		if err != nil {
			return err
		}
	}
	// A rewrite may have changed the cached values.
	t.filler = toast.NewFiller(s.cache, s.db, t.mapping)
	return s.decoder.Bind(r.OID, t.mapping.Target, decode.Forever)
}

func (s *session) skipUntil(at record.Origin) record.Position {
	if at.Position.Before(s.resumed) {
		return s.resumed
	}
	return decode.Forever
}

// adoptRelation makes a version of a relation's shape. The live catalog adds to
// it only if it still describes these rows.
func (s *session) adoptRelation(t *table, r *catalog.Relation, leaf bool, at record.Origin) error {
	before, oid := &catalog.Shape{}, r.OID
	if v := t.History.Latest(); v != nil {
		before = &v.Shape
	}
	if leaf {
		root, err := live.Root(s.ctx, s.db, r.OID)
		if oid = before.OID; err != nil {
			return err
		} else if root != 0 && root != r.OID {
			oid = root
		}
	}
	now, err := s.db.Table(s.ctx, s.db, oid)
	if err != nil {
		return err
	}
	if now != nil && r.Fits(&now.Shape, leaf) {
		return s.adopt(t, now.Shape, at)
	}
	if now != nil && before.OID != oid {
		before = &now.Shape // better than nothing, or than another table
	}
	types, err := live.Types(s.ctx, s.db, r, before.Columns)
	if err != nil {
		return err
	}
	shape, identified := r.Infer(before, types, leaf)
	if !identified {
		return catalog.Problem{Kind: catalog.Unsafe, Cause: "it had no usable replica identity"}
	}
	return s.adopt(t, shape, at)
}

// owner finds the table whose topic a relation's rows belong on, or nil.
func (s *session) owner(r *catalog.Relation, at record.Origin) (t *table, leaf bool, err error) {
	stored, leaf := s.state.Owner(r, at.Position)
	switch {
	case stored != nil && (leaf || !stored.Absent || at.Position.Before(s.resumed)):
		t = s.table(stored.Name)
	case at.Position.Before(s.resumed):
		return nil, false, nil
	default:
		if t, leaf, err = s.newOwner(r, at); t != nil && leaf {
			t.attach(r.OID, at.Position.Commit)
			s.touch(t)
			s.watcher.Know(t.Name, nil) // it may be gone again before the next poll
		}
	}
	if t == nil || t.poll != nil || !s.cfg.Selects(t.Name) {
		return nil, false, err
	}
	return t, leaf, err
}

// newOwner places a relation that the watcher has not yet reported as it is now.
func (s *session) newOwner(r *catalog.Relation, at record.Origin) (_ *table, leaf bool, err error) {
	renamed := s.withOID(r.OID)
	if renamed != nil && renamed.Name != r.Name {
		if err := s.drain(renamed, true); err != nil {
			return nil, false, err
		}
		s.recheck(renamed, "it had another name for a while")
	}
	root, err := s.rootOf(r.OID, at.XID)
	switch {
	case err != nil:
		return nil, false, err
	case renamed == nil && root == 0:
		if t := s.onlyRootFor(r); t != nil {
			return t, true, nil
		}
	case renamed == nil && root != r.OID:
		t, err := s.rootTable(root)
		return t, true, err
	}
	if selected, err := s.selects(r.Name, r.OID); !selected {
		return nil, false, err
	}
	t := s.table(r.Name)
	s.recheck(t, "another table took its name")
	return t, false, nil
}

// rootOf is [live.Root] for a relation that a transaction may have made, and that
// the stream can show before the catalog does.
func (s *session) rootOf(oid, xid uint32) (uint32, error) {
	if root, err := live.Root(s.ctx, s.db, oid); root != 0 || err != nil {
		return root, err
	}
	if err := s.db.AwaitVisible(s.ctx, xid); err != nil {
		return 0, err
	}
	return live.Root(s.ctx, s.db, oid)
}

// selects chooses as the watcher would, for a table that a publication of all
// tables has brought before the next poll.
func (s *session) selects(name record.Table, oid uint32) (bool, error) {
	if !s.cfg.Selects(name) {
		return false, nil
	}
	var history catalog.History
	if t := s.tables[name]; t != nil {
		history = t.History
	}
	if selection.Insists(s.cfg, name, history) {
		return true, nil
	}
	member, err := live.InExtension(s.ctx, s.db, oid)
	return !member && err == nil, err
}

func (s *session) withOID(oid uint32) *table {
	for _, t := range s.state.TablesOf(oid) {
		if v := t.History.Latest(); v != nil && !t.Absent && v.Shape.OID == oid {
			return s.table(t.Name)
		}
	}
	return nil
}

func (s *session) rootTable(oid uint32) (*table, error) {
	if t := s.withOID(oid); t != nil {
		return t, nil
	}
	root, err := s.db.Table(s.ctx, s.db, oid)
	if root == nil {
		return nil, err
	}
	if selected, err := s.selects(root.Name, oid); !selected {
		return nil, err
	}
	return s.table(root.Name), nil
}

// onlyRootFor places a relation that was made and dropped unseen. In pgcdc's own
// publication that can only have been a partition.
func (s *session) onlyRootFor(r *catalog.Relation) *table {
	roots := slices.DeleteFunc(slices.Clone(s.ordered), func(t *table) bool {
		return !s.db.Managed || t.Fingerprint == nil || !t.Fingerprint.Partitioned || !r.Fits(&t.History.Latest().Shape, true)
	})
	if len(roots) > 1 {
		roots = slices.DeleteFunc(roots, func(t *table) bool { return t.Name.Schema != r.Name.Schema })
	}
	if len(roots) != 1 {
		return nil
	}
	return roots[0]
}

func (t *table) attach(leaf uint32, at record.LSN) {
	if t.Leaves == nil {
		t.Leaves = map[uint32]state.Spans{}
	}
	t.Leaves[leaf] = t.Leaves[leaf].Set(true, at)
}

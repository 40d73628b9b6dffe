package state

import (
	"slices"

	"pgcdc/catalog"
	"pgcdc/record"
)

// Owner finds the table that a relation was, or was a partition of, at a position. It
// returns nil if none is known to have been. The relation's schema only decides between
// several tables, since the stream does not say when a schema is renamed.
func (s *State) Owner(r *catalog.Relation, at record.Position) (owner *Table, leaf bool) {
	var since record.Position
	for _, t := range s.TablesOf(r.OID) {
		if t.Leaves[r.OID].Contain(at.Commit) {
			return t, true
		}
		v := t.History.At(at)
		named := t.Name.Name == r.Name.Name || slices.ContainsFunc(t.Formerly, func(old record.Table) bool { return old.Name == r.Name.Name })
		if v == nil || v.Shape.OID != r.OID || !named || t.Absent && t.GoneAt != 0 && t.GoneAt < at.Commit {
			continue
		}
		if owner == nil || t.Name == r.Name || owner.Name != r.Name && since.Before(v.Position) {
			owner, since = t, v.Position
		}
	}
	return owner, false
}

// TablesOf lists the tables that a relation has ever been, or been a partition of.
// It knows of a change to a table once that has been passed to [State.Touch].
func (s *State) TablesOf(oid uint32) (tables []*Table) {
	for _, t := range s.byRelation[oid] {
		if _, wasLeaf := t.Leaves[oid]; s.Tables[t.Name] == t && (wasLeaf || t.HasBeen(oid)) {
			tables = append(tables, t)
		}
	}
	return tables
}

// HasBeen reports whether any of the table's versions is of a relation.
func (t *Table) HasBeen(oid uint32) bool {
	return slices.ContainsFunc(t.History, func(v *catalog.Version) bool { return v.Shape.OID == oid })
}

func (s *State) indexRelations(t *Table) {
	index := func(oid uint32) {
		if !slices.Contains(s.byRelation[oid], t) {
			s.byRelation[oid] = append(s.byRelation[oid], t)
		}
	}
	for _, v := range t.History {
		index(v.Shape.OID)
	}
	for oid := range t.Leaves {
		index(oid)
	}
}

// LeavesOf is the set of a fingerprint's partitions. It is empty for nil.
func LeavesOf(f *catalog.Fingerprint) map[uint32]bool {
	leaves := map[uint32]bool{}
	if f != nil && f.Partitioned {
		for _, store := range f.Stores {
			leaves[store.OID] = true
		}
	}
	return leaves
}

// HasLeafBeyond reports whether the table counts as having a partition that a fingerprint
// lacks. That may be one that came and went between two fingerprints.
func (t *Table) HasLeafBeyond(f *catalog.Fingerprint) bool {
	attached := LeavesOf(f)
	for oid, spans := range t.Leaves {
		if spans.Open() && !attached[oid] {
			return true
		}
	}
	return false
}

// AddFormerLeaf notes a relation that may have been a partition of the table, at no known time.
func (t *Table) AddFormerLeaf(oid uint32) {
	if t.Leaves == nil {
		t.Leaves = map[uint32]Spans{}
	}
	if _, known := t.Leaves[oid]; !known {
		t.Leaves[oid] = nil
	}
}

// Partitioned reports whether the table is known to have partitions, or to have had any.
func (t *Table) Partitioned() bool {
	return len(t.Leaves) > 0 || t.Fingerprint != nil && t.Fingerprint.Partitioned
}

package table

import (
	"slices"

	"pgcdc/catalog"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// attachStreamed notes a partition that the stream has shown before the watcher has.
func (t *Table) attachStreamed(leaf uint32, at record.LSN) {
	t.attach(leaf, at)
	t.markChanged()
	t.askWatcher() // it may be gone again before the next poll
}

func (t *Table) attach(leaf uint32, at record.LSN) {
	s := t.stored
	if s.Leaves == nil {
		s.Leaves = map[uint32]state.Spans{}
	}
	s.Leaves[leaf] = s.Leaves[leaf].Set(true, at)
}

// setLeaves records the table's partitions from an LSN on.
func (t *Table) setLeaves(attached map[uint32]bool, at record.LSN) {
	for oid := range attached {
		t.attach(oid, at)
	}
	st, leaves := t.env.Writer.State(), t.stored.Leaves
	horizon := st.Checkpoint.Resume().Commit
	if len(st.Window) > 0 {
		horizon = min(horizon, st.Window[0].LSN)
	}
	detached := false
	for oid, spans := range leaves {
		detached = detached || spans.Open() && !attached[oid]
		// A former partition matters for as long as its rows can be read again, and
		// for good if it holds columns that are left out.
		leaves[oid] = slices.DeleteFunc(spans.Set(attached[oid], at), func(span state.Span) bool { return span.To != 0 && span.To < horizon })
		if len(leaves[oid]) == 0 && !t.policy.Settings.Withholds() && !migration.Withheld(t.stored) {
			delete(leaves, oid)
		}
	}
	if detached {
		t.unbind()
	}
}

// RootsThatFit lists the partitioned tables of which a relation could be a partition.
func (s *Set) RootsThatFit(r *catalog.Relation) (roots []*Table) {
	for _, t := range s.ordered {
		if f := t.stored.Fingerprint; f != nil && f.Partitioned && r.Fits(&t.Latest().Shape, true) {
			roots = append(roots, t)
		}
	}
	return roots
}

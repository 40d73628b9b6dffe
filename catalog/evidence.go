package catalog

import (
	"fmt"
	"maps"
	"slices"
)

// Past these, evidence is incomplete, and proves nothing.
const (
	maxLayouts   = 16
	maxLabels    = 100
	maxLabelSize = 63 // Postgres's own limit
)

// Evidence is what the stream has shown of a table since its fingerprint was taken, as
// far as that does not have it. A migration can be undone before the next one is.
type Evidence struct {
	// Layouts are the other lists of columns that rows have had.
	Layouts [][]RelationColumn `json:"layouts,omitempty"`
	// Labels are the other values of columns with enums, each with the transaction that first wrote it.
	Labels map[string]uint32 `json:"labels,omitempty"`
	// These say that there were more.
	MoreLayouts bool `json:"more_layouts,omitempty"`
	MoreLabels  bool `json:"more_labels,omitempty"`
}

// AddLayout notes a relation's columns, and reports whether that is news.
func (e *Evidence) AddLayout(since *Fingerprint, r *Relation) bool {
	same := func(layout []RelationColumn) bool {
		return slices.EqualFunc(layout, r.Columns, func(a, b RelationColumn) bool { return a.Name == b.Name && a.Type == b.Type })
	}
	if e.MoreLayouts || same(since.layout()) || slices.ContainsFunc(e.Layouts, same) {
		return false
	}
	e.Layouts = append(e.Layouts, r.Columns)
	if len(e.Layouts) > maxLayouts {
		e.Layouts, e.MoreLayouts = nil, true
	}
	return true
}

// AddLabel notes a value that is none of the fingerprint's labels, and reports whether that is news.
func (e *Evidence) AddLabel(label []byte, xid uint32) bool {
	if _, known := e.Labels[string(label)]; known || e.MoreLabels {
		return false
	}
	if len(e.Labels) == maxLabels || len(label) > maxLabelSize {
		e.Labels, e.MoreLabels = nil, true
		return true
	}
	if e.Labels == nil {
		e.Labels = map[string]uint32{}
	}
	e.Labels[string(label)] = xid
	return true
}

func (f *Fingerprint) layout() (layout []RelationColumn) {
	for _, c := range f.Shape.Columns {
		layout = append(layout, RelationColumn{Name: c.Name, Type: c.Type.OID})
	}
	return layout
}

// Labels has the labels of every enum inside the table's columns, by OID.
func (f *Fingerprint) Labels() map[uint32]string {
	labels := map[uint32]string{}
	for _, c := range f.Shape.Columns {
		maps.Copy(labels, c.Type.Labels)
	}
	return labels
}

// doubtNames says why streamed values may not be under their columns' present names, if they may not.
func (e *Evidence) doubtNames(earlier, now *Fingerprint) string {
	if e.MoreLayouts {
		return "it was migrated many times between two polls"
	}
	interval := Between(earlier, now)
	for _, layout := range append(slices.Clone(e.Layouts), earlier.layout()) {
		if name, found := interval.misnamed(layout, now.Partitioned); found {
			return fmt.Sprintf("column %s may have been renamed or replaced", name)
		}
	}
	return ""
}

// doubtLabels says why a label that was added may have been streamed under another name, if it may.
func (e *Evidence) doubtLabels(earlier, now *Fingerprint) string {
	known, added := earlier.Labels(), map[string][]uint32{}
	for oid, label := range now.Labels() {
		if _, old := known[oid]; !old {
			added[label] = append(added[label], now.TypeStamps[oid])
		}
	}
	const reason = "an enum label may have been renamed"
	if len(added) > 0 && e.MoreLabels {
		return reason
	}
	for label, firstUse := range e.Labels {
		// A label that was last changed after its first use had another name, or is another label.
		changedLater := func(stamp uint32) bool { return int32(stamp-firstUse) > 0 }
		if len(added) > 0 && (added[label] == nil || slices.ContainsFunc(added[label], changedLater)) {
			return reason
		}
	}
	return ""
}

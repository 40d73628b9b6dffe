package table

import (
	"pgcdc/catalog"
	"pgcdc/record"
)

// enumColumn is a published column with an enum inside it.
type enumColumn struct {
	position int // in published rows
	array    bool
	// labels are those that the fingerprint has for it.
	labels map[string]bool
}

// noteLayout keeps a relation's columns as evidence for the next finding.
func (t *Table) noteLayout(r *catalog.Relation) {
	if s := t.stored; s.Fingerprint != nil && s.Evidence.AddLayout(s.Fingerprint, r) {
		t.markChanged()
	}
}

// noteLabels does the same for the enum labels that the fingerprint lacks. It takes
// changes as they are published, since the state must show nothing that the topic does not.
func (t *Table) noteLabels(changes []record.Change) {
	if t.stored.Fingerprint == nil {
		return
	}
	if t.enums == nil {
		t.enums = t.enumColumns()
	}
	for _, column := range t.enums {
		for i := range changes {
			c := &changes[i]
			if !c.After.Exists() {
				continue
			}
			cell := c.After.Cells()[column.position]
			if !column.array {
				t.noteLabel(column, cell, c.XID)
				continue
			}
			for element := range cell.Elements() {
				t.noteLabel(column, element, c.XID)
			}
		}
	}
}

func (t *Table) noteLabel(column enumColumn, cell record.Cell, xid uint32) {
	if cell.HasValue() && !column.labels[string(cell.Bytes())] && t.stored.Evidence.AddLabel(cell.Bytes(), xid) {
		t.markChanged()
	}
}

func (t *Table) enumColumns() []enumColumn {
	m, columns := t.active.mapping, []enumColumn{}
	for position, f := range m.Version.Schema.Fields() {
		c, isColumn := m.Version.Shape.Column(f.Name)
		if !isColumn || len(c.Type.Labels) == 0 {
			continue
		}
		known, _ := t.stored.Fingerprint.Shape.Column(c.Name)
		column := enumColumn{position, f.Array, map[string]bool{}}
		for _, label := range known.Type.Labels {
			column.labels[label] = true
		}
		columns = append(columns, column)
	}
	return columns
}

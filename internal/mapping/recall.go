package mapping

import (
	"slices"

	"pgcdc/record"
)

// Recall takes the value of one of the target's fields from a row that an earlier mapping
// has published, on the same topic. It reports false if that row does not vouch for it.
//
// The row may have only what derives from the value, as when its column is left out. The
// cell is then opaque: it passes the filter, and gives the same derived fields. omits says
// that values may be missing from records for their size, and so from the next one too.
func (m *Mapping) Recall(field int, earlier *Mapping, published record.Row, omits bool) (record.Cell, bool) {
	c := m.Target.Columns()[field]
	old, found := earlier.Version.Shape.Successor(&m.Version.Shape, c)
	if !found {
		old, found = earlier.Version.Shape.Column(c.Name)
		found = found && old.Number == 0
	}
	from := earlier.Target.Schema().IndexOf(old.Name)
	if !found || from < 0 || !earlier.Target.Schema().Field(from).ReadsAs(m.Target.Schema().Field(field)) {
		return record.Cell{}, false
	}
	i := earlier.outputOf(from)
	if i >= 0 && published.Cells()[i].Sent() {
		// A value that Postgres left out is not NULL, and one that was reread may be of another time.
		cell := published.Cells()[i]
		return cell, !cell.Equal(record.NullCell()) && !cell.Reread()
	}
	if omitted := i >= 0 && omits; !omitted && m.outputOf(field) >= 0 {
		return record.Cell{}, false
	}
	if earlier.Version.Number != m.Version.Number && Outdates(earlier.Version, m.Version) {
		return record.Cell{}, false
	}
	return m.opaque(field, published)
}

// outputOf finds where a field of the target is published as it is, or returns -1.
func (m *Mapping) outputOf(field int) int {
	return slices.IndexFunc(m.outputs, func(o output) bool { return o.source == field && o.exposure == Plain })
}

// opaque packs a cell for each output. Those that derive from the field come from a published row.
func (m *Mapping) opaque(field int, published record.Row) (_ record.Cell, exact bool) {
	var known []byte
	for i, o := range m.outputs {
		var cell record.Cell
		if o.source == field && o.exposure != Plain {
			at := published.Schema().IndexOf(m.schema.Field(i).Name)
			if at < 0 || o.exposure.masked() && !published.Cells()[at].HasValue() {
				return record.Cell{}, false
			}
			cell = published.Cells()[at]
		}
		if cell.Reread() {
			return record.Cell{}, false
		}
		known = record.AppendElement(known, cell)
	}
	if m.direct {
		return record.Cell{}, true
	}
	return record.OpaqueCell(known), true
}

// recalled unpacks an output from an opaque cell. It is unsent if the cell does not have it.
func recalled(opaque record.Cell, output int) record.Cell {
	for cell := range opaque.Elements() {
		if output == 0 {
			return cell
		}
		output--
	}
	return record.Cell{}
}

// Excludes reports whether the filter leaves a row of the target out, whatever its unsent values are.
func (m *Mapping) Excludes(row record.Row) bool {
	return slices.ContainsFunc(m.conditions, func(c condition) bool { return row.Cells()[c.source].Sent() && !c.holds(row) })
}

// FiltersOnlyOn reports whether there is a filter, and it looks at none but some fields of the target.
func (m *Mapping) FiltersOnlyOn(fields []int) bool {
	return m.conditions != nil && !slices.ContainsFunc(m.conditions, func(c condition) bool { return !slices.Contains(fields, c.source) })
}

// PublishedKey gives the old image that the delete of a row of the target is published with.
func (m *Mapping) PublishedKey(row record.Row) record.Row {
	deletes, _ := m.Apply([]record.Change{{Op: record.Delete, Before: row.KeyOnly(m.Key), KeyOnly: true}}, nil) // a delete breaks no contract
	return deletes[0].Before.Clone()
}

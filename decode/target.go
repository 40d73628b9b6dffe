package decode

import (
	"fmt"

	"pgcdc/catalog"
	"pgcdc/record"
)

// Target is a version of a table, or some of its columns, that rows are decoded as.
type Target struct {
	table   record.Table
	version int
	schema  *record.Schema
	columns []catalog.Column
	parsers []parser

	// The decoder's batch being filled, if any, and its place in the pool.
	batch *record.Batch
	slot  int
}

// NewTarget decodes the given columns of a version.
func NewTarget(v *catalog.Version, columns []catalog.Column) (*Target, error) {
	schema, err := catalog.SchemaOf(columns, v.Shape.Key)
	if err != nil {
		return nil, fmt.Errorf("table %s: %w", v.Table, err)
	}
	t := &Target{table: v.Table, version: v.Number, schema: schema, columns: columns}
	for _, c := range columns {
		t.parsers = append(t.parsers, parserOf(c.Type))
	}
	return t, nil
}

// Schema is the schema of the target's rows.
func (t *Target) Schema() *record.Schema { return t.schema }

// Columns are the columns that the schema's fields come from.
func (t *Target) Columns() []catalog.Column { return t.columns }

// Prepare empties a batch and makes it one of this target's.
func (t *Target) Prepare(b *record.Batch) *record.Batch {
	b.Reset()
	b.Table, b.Version, b.Schema = t.table, t.version, t.schema
	return b
}

// Row decodes a query's text values, nil for NULL, into the memory of a
// prepared batch. It gives the same cells as the stream does, and is safe for
// concurrent use with different batches.
func (t *Target) Row(b *record.Batch, values [][]byte) (record.Row, error) {
	if len(values) != len(t.parsers) {
		return record.Row{}, fmt.Errorf("table %s: a row has %d columns, and version %d has %d", t.table, len(values), t.version, len(t.parsers))
	}
	row := b.NewRow()
	for i, text := range values {
		if text == nil {
			row.Cells()[i] = record.NullCell()
		} else if !t.parsers[i](b, text, &row.Cells()[i]) {
			return record.Row{}, t.invalid(i)
		}
	}
	return row, nil
}

// invalid reports a value that cannot be parsed. It does not quote it, since it may be a secret.
func (t *Target) invalid(field int) error {
	c := t.columns[field]
	return fmt.Errorf("column %q of %s holds no valid %s", c.Name, t.table, c.Type.Name)
}

func (t *Target) match(r *catalog.Relation) ([]int, error) {
	fields, matched := make([]int, len(r.Columns)), 0
	for i, c := range r.Columns {
		fields[i] = t.schema.IndexOf(c.Name)
		if fields[i] >= 0 && t.columns[fields[i]].Type.OID == c.Type {
			matched++
		}
	}
	if matched != len(t.columns) {
		return nil, fmt.Errorf("the columns of %s are not those of version %d of %s", r.Name, t.version, t.table)
	}
	return fields, nil
}

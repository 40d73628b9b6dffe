package record

import (
	"errors"
	"fmt"
	"slices"
)

// Row is one cell for each field of a schema. The zero Row is no row.
type Row struct {
	schema *Schema
	cells  []Cell
}

// NewRow makes a row of Go values, as [Field.Cell] takes them.
func NewRow(schema *Schema, values []any) (Row, error) {
	row, err := RowOf(schema, make([]Cell, len(values)))
	if err != nil {
		return Row{}, err
	}
	for i, f := range schema.fields {
		if row.cells[i], err = f.Cell(values[i]); err != nil {
			return Row{}, fmt.Errorf("column %q: %w", f.Name, err)
		}
	}
	return row, nil
}

// RowOf makes a row that keeps cells without copying them. It checks only
// their number.
func RowOf(schema *Schema, cells []Cell) (Row, error) {
	if schema == nil {
		return Row{}, errors.New("a row needs a schema")
	}
	if len(cells) != schema.Len() {
		return Row{}, fmt.Errorf("the row has %d values and its schema %d fields", len(cells), schema.Len())
	}
	return Row{schema, cells}, nil
}

// Exists is false for the zero Row, such as the old image of an insert.
func (r Row) Exists() bool { return r.schema != nil }

// Schema is the row's schema.
func (r Row) Schema() *Schema { return r.schema }

// Cells returns the row's own cells, in the schema's order.
func (r Row) Cells() []Cell { return r.cells }

// Get returns the named value as [Field.Value] gives it. It reports false if
// there is no such field or the value was not sent.
func (r Row) Get(name string) (value any, ok bool) {
	if !r.Exists() {
		return nil, false
	}
	i := r.schema.IndexOf(name)
	if i < 0 {
		return nil, false
	}
	return r.schema.fields[i].Value(r.cells[i]), r.cells[i].Sent()
}

// Whole reports whether the row is complete, which means that every cell was sent.
func (r Row) Whole() bool {
	return !slices.ContainsFunc(r.cells, func(c Cell) bool { return !c.Sent() })
}

// Clone returns a row that shares no memory with r.
func (r Row) Clone() Row {
	if !r.Exists() {
		return r
	}
	cells := make([]Cell, len(r.cells))
	for i, c := range r.cells {
		cells[i] = c.Clone()
	}
	return Row{r.schema, cells}
}

// KeyOnly returns a row with r's cells at the given positions and NULL in the
// others, as Postgres sends the old image of a delete.
func (r Row) KeyOnly(key []int) Row {
	cells := slices.Repeat([]Cell{NullCell()}, len(r.cells))
	for _, i := range key {
		cells[i] = r.cells[i]
	}
	return Row{r.schema, cells}
}

// AppendKey packs the cells at the given positions into bytes that are equal
// for equal keys.
func (r Row) AppendKey(dst []byte, key []int) []byte {
	for _, i := range key {
		dst = AppendElement(dst, r.cells[i])
	}
	return dst
}

// AppendCells is [Row.AppendKey] for every cell of the row.
func (r Row) AppendCells(dst []byte) []byte {
	for _, c := range r.cells {
		dst = AppendElement(dst, c)
	}
	return dst
}

// Texts formats the cells at the given positions as [Field.Text] does.
func (r Row) Texts(positions []int) []string {
	texts := make([]string, len(positions))
	for n, i := range positions {
		texts[n] = r.schema.fields[i].Text(r.cells[i])
	}
	return texts
}

// Footprint is about the memory that the row and its values take.
func (r Row) Footprint() int {
	const cellOverhead = 24
	return r.Size() + cellOverhead*len(r.cells)
}

// Size is about the number of bytes in the row's values.
func (r Row) Size() int {
	const numberBytes = 8
	size := numberBytes * len(r.cells)
	for i := range r.cells {
		size += len(r.cells[i].data)
	}
	return size
}

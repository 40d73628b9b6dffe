package replay

import (
	"encoding/binary"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/internal/store/fold"
	"pgcdc/record"
)

// rows folds records in bounded memory. For a keyed table it maps each key to its
// packed row. For a keyless table it maps each packed row to how often it occurs.
type rows struct {
	*fold.Map
	schema *record.Schema
	keyed  bool
	packed []byte
}

func newRows(v *catalog.Version) *rows {
	if len(v.Key) > 0 {
		return &rows{Map: fold.New(nil), schema: v.Schema, keyed: true}
	}
	return &rows{schema: v.Schema, Map: fold.New(func(older, newer []byte) []byte {
		return binary.AppendVarint(older[:0], count(older)+count(newer))
	})}
}

func count(value []byte) int64 {
	n, _ := binary.Varint(value)
	return n
}

var oneMore, oneLess = binary.AppendVarint(nil, 1), binary.AppendVarint(nil, -1)

func (r *rows) apply(key []byte, m *emit.Message) (err error) {
	if r.keyed {
		return r.Put(key, r.pack(m.After))
	}
	if m.Before.Exists() {
		err = r.Put(r.pack(m.Before), oneLess)
	}
	if m.After.Exists() && err == nil {
		err = r.Put(r.pack(m.After), oneMore)
	}
	return err
}

// pack gives a byte for each cell that says whether it was reread, and then the
// cells. A row that does not exist, as after a delete, packs to zero bytes.
func (r *rows) pack(row record.Row) []byte {
	row, r.packed = reshape(row, r.schema), r.packed[:0]
	for _, cell := range row.Cells() {
		r.packed = append(r.packed, byte(record.BoolCell(cell.Reread()).Int()))
	}
	r.packed = row.AppendCells(r.packed)
	return r.packed
}

func (r *rows) each(visit func(record.Row) error) error {
	return r.Each(func(key, value []byte) error {
		packed, copies := key, count(value)
		if r.keyed {
			packed, copies = value, int64(min(len(value), 1))
		}
		for range copies {
			if err := visit(r.unpack(packed)); err != nil {
				return err
			}
		}
		return nil
	})
}

func (r *rows) unpack(packed []byte) record.Row {
	cells := make([]record.Cell, 0, r.schema.Len())
	for cell := range record.BytesCell(packed[r.schema.Len():]).Elements() {
		if packed[len(cells)] != 0 {
			cell = cell.AsReread()
		}
		cells = append(cells, cell)
	}
	row, _ := record.RowOf(r.schema, cells) // as it was packed
	return row
}

// reshape gives a row of one version the schema of another on the same topic.
// Had a column been added with a value or changed its type, the table would
// have had a backfill, so what the row lacks is NULL.
func reshape(row record.Row, schema *record.Schema) record.Row {
	if !row.Exists() || row.Schema() == schema {
		return row
	}
	cells := make([]record.Cell, schema.Len())
	for i, f := range schema.Fields() {
		switch from := row.Schema().IndexOf(f.Name); {
		case from < 0:
			cells[i] = record.NullCell()
		case row.Schema().Field(from).ReadsAs(f):
			cells[i] = row.Cells()[from]
		}
	}
	reshaped, _ := record.RowOf(schema, cells) // a cell for each field
	return reshaped
}

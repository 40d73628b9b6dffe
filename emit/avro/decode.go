package avro

import (
	"encoding/binary"
	"errors"

	"pgcdc/record"
)

// ErrForeign means that a key or value was not written with the codec's schema.
var ErrForeign = errors.New("the record was not written with this schema")

// DecodeKey returns a row with the key's cells, and NULL elsewhere. The row may
// refer to data.
func (c *Codec) DecodeKey(data []byte) (record.Row, error) {
	r := newReader(data, c.keyID)
	cells := make([]record.Cell, len(c.fields))
	for i := range cells {
		cells[i] = record.NullCell()
	}
	for _, i := range c.key {
		cells[i] = r.value(&c.fields[i])
		for _, extreme := range c.fields[i].extremes() {
			if cells[i].Equal(record.IntCell(extreme.key)) {
				cells[i] = record.IntCell(extreme.standIn).WithExact([]byte(extreme.text))
			}
		}
	}
	if err := r.finish(); err != nil {
		return record.Row{}, err
	}
	return record.RowOf(c.row, cells)
}

// DecodeValue returns the change in a value, and the table's version that it
// names. Of a flat value it gives only the new row. The rows may refer to data.
func (c *Codec) DecodeValue(data []byte) (change record.Change, version int, err error) {
	r := newReader(data, c.valueID)
	if c.flat {
		change.After = c.readRow(&r)
		return change, 0, r.finish()
	}
	var rows [2]record.Row
	for i := range rows {
		if r.optional() {
			rows[i] = c.readRow(&r)
		}
	}
	r.bytes() // the release
	change, version, markers := r.afterRelease()
	if err := r.finish(); err != nil {
		return record.Change{}, 0, err
	}
	change.Before, change.After = rows[0], rows[1]
	c.Mark(&change, markers)
	return change, version, nil
}

// afterRelease reads the rest of an envelope, from the second field of its source on.
func (r *reader) afterRelease() (change record.Change, version int, markers Markers) {
	change.Origin, version = r.source()
	hasTransaction := r.optional()
	r.require(change.Op.UnmarshalText(r.bytes()) == nil && !hasTransaction)
	_, _, _ = r.optionalLong(), r.optionalLong(), r.optionalLong()
	return change, version, r.markers()
}

func (c *Codec) readRow(r *reader) record.Row {
	cells := make([]record.Cell, len(c.fields))
	for i := range cells {
		cells[i] = record.NullCell()
		if !c.fields[i].Nullable || r.optional() {
			cells[i] = r.value(&c.fields[i])
		}
	}
	row, _ := record.RowOf(c.row, cells) // one cell for each field
	return row
}

// reader gives zeros after the first error, so that a decoder checks once.
type reader struct {
	data   []byte
	broken bool
}

func newReader(data []byte, wantID int32) reader {
	if id, ok := SchemaID(data); !ok || id != wantID {
		return reader{broken: true}
	}
	return reader{data: data[frameBytes:]}
}

func (r *reader) require(ok bool) bool {
	if !ok {
		r.data, r.broken = nil, true
	}
	return ok
}

func (r *reader) finish() error {
	if r.broken || len(r.data) > 0 {
		return ErrForeign
	}
	return nil
}

func (r *reader) take(n int64) []byte {
	if !r.require(n >= 0 && n <= int64(len(r.data))) {
		return make([]byte, 8)
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) long() int64 {
	n, size := binary.Varint(r.data)
	if r.require(size > 0) {
		r.data = r.data[size:]
	}
	return n
}

func (r *reader) bytes() []byte { return r.take(r.long()) }

func (r *reader) optional() bool { return r.long() == 1 }

func (r *reader) optionalLong() int64 {
	if r.optional() {
		return r.long()
	}
	return 0
}

func (r *reader) skipOptionalText() {
	if r.optional() {
		r.bytes()
	}
}

func (r *reader) items(each func()) {
	for count := r.long(); count != 0 && r.require(count > 0); count = r.long() {
		for ; count > 0 && !r.broken; count-- {
			each()
		}
	}
}

func (r *reader) source() (o record.Origin, version int) {
	_, _, _ = r.bytes(), r.bytes(), r.long()
	r.skipOptionalText()
	r.bytes()
	r.skipOptionalText()
	o.CommitTime, _, _, _ = r.optionalLong(), r.optionalLong(), r.bytes(), r.bytes()
	o.XID, o.LSN, _ = uint32(r.optionalLong()), record.LSN(r.optionalLong()), r.optionalLong()
	o.Position = record.Position{Commit: record.LSN(r.long()), Ordinal: r.long()}
	return o, int(r.long())
}

func (r *reader) value(f *field) record.Cell {
	if !f.Array {
		return r.scalar(f)
	}
	var list []byte
	r.items(func() {
		element := record.NullCell()
		if r.optional() {
			element = r.scalar(f)
		}
		list = record.AppendElement(list, element)
	})
	return record.BytesCell(list)
}

func (r *reader) scalar(f *field) record.Cell {
	switch f.wire {
	case wireLong:
		return record.IntCell(r.long())
	case wireDouble:
		return record.IntCell(int64(binary.LittleEndian.Uint64(r.take(8))))
	case wireBool:
		return record.BoolCell(r.take(1)[0] != 0)
	case wireDecimal:
		return record.BytesCell(decimalText(r.bytes(), f.Scale))
	case wireInstant:
		cell, ok := f.parseInstant(string(r.bytes()))
		r.require(ok)
		return cell
	default:
		return record.BytesCell(r.bytes())
	}
}

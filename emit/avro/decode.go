package avro

import (
	"encoding/binary"
	"math"

	"pgcdc/emit/codec"
	"pgcdc/record"
	"pgcdc/record/wire"
)

// ReadKey implements [codec.Codec].
func (c *Codec) ReadKey(key []byte) ([]record.Cell, error) {
	r := newReader(key, c.keyID)
	values := r.row(c.KeyFields)
	return values, r.finish()
}

// ReadValue implements [codec.Codec].
func (c *Codec) ReadValue(value []byte) (e codec.Envelope, err error) {
	r := newReader(value, c.valueID)
	if c.Flat {
		e.After = r.row(c.Fields)
		return e, r.finish()
	}
	if r.optional() {
		e.Before = r.row(c.Fields)
	}
	if r.optional() {
		e.After = r.row(c.Fields)
	}
	r.bytes() // the release
	r.afterRelease(&e)
	return e, r.finish()
}

// afterRelease reads the rest of an envelope, from the second field of its source on.
func (r *reader) afterRelease(e *codec.Envelope) (pipeline []byte) {
	_, pipeline, _ = r.bytes(), r.bytes(), r.long()
	r.skipOptionalText()
	r.bytes()
	r.skipOptionalText()
	e.CommitTime, _, _, _ = r.optionalLong(), r.optionalLong(), r.bytes(), r.bytes()
	e.XID, e.LSN, _ = uint32(r.optionalLong()), record.LSN(r.optionalLong()), r.optionalLong()
	e.Position, e.Version = record.Position{Commit: record.LSN(r.long()), Ordinal: r.long()}, int(r.long())
	if r.optional() { // the transaction
		_, _, _ = r.bytes(), r.long(), r.long()
	}
	r.require(e.Op.UnmarshalText(r.bytes()) == nil)
	_, _, _ = r.optionalLong(), r.optionalLong(), r.optionalLong()
	e.Markers = r.markers()
	return pipeline
}

func (r *reader) markers() (m codec.Markers) {
	if r.optional() {
		m.Exact = map[string]string{}
		r.items(func() {
			name := string(r.bytes())
			m.Exact[name] = string(r.bytes())
		})
	}
	for _, names := range []*[]string{&m.Reread, &m.Unavailable} {
		if r.optional() {
			r.items(func() { *names = append(*names, string(r.bytes())) })
		}
	}
	return m
}

func (r *reader) row(fields []wire.Field) []record.Cell {
	values := make([]record.Cell, len(fields))
	for i := range values {
		values[i] = r.value(&fields[i].Type)
	}
	return values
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
		return codec.ErrForeign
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

func (r *reader) value(t *wire.Type) record.Cell {
	if t.Optional && !r.optional() {
		return record.NullCell()
	}
	switch t.Kind {
	case wire.Int16, wire.Int32, wire.Int64:
		return record.IntCell(r.long())
	case wire.Float32:
		return record.FloatCell(float64(math.Float32frombits(binary.LittleEndian.Uint32(r.take(4)))))
	case wire.Float64:
		return record.IntCell(int64(binary.LittleEndian.Uint64(r.take(8))))
	case wire.Bool:
		return record.BoolCell(r.take(1)[0] != 0)
	case wire.Array, wire.Map, wire.Struct:
		return r.list(t)
	default:
		return record.BytesCell(r.bytes())
	}
}

func (r *reader) list(t *wire.Type) record.Cell {
	var list []byte
	for i := range t.Members {
		list = record.AppendElement(list, r.value(t.Part(i)))
	}
	if t.Kind != wire.Struct {
		r.items(func() {
			if t.Kind == wire.Map {
				list = record.AppendElement(list, r.value(t.Part(0)))
			}
			list = record.AppendElement(list, r.value(t.Items))
		})
	}
	return record.BytesCell(list)
}

// encoded takes the bytes of a value, without the branch of its union. It gives nil for null.
func (r *reader) encoded(t *wire.Type) []byte {
	if t.Optional && !r.optional() {
		return nil
	}
	start := r.data
	switch t.Kind {
	case wire.Int16, wire.Int32, wire.Int64, wire.Bool:
		r.long()
	case wire.Float32:
		r.take(4)
	case wire.Float64:
		r.take(8)
	case wire.Array, wire.Map, wire.Struct:
		r.list(t)
	default:
		r.bytes()
	}
	return start[:len(start)-len(r.data)]
}

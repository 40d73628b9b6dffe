package avro

import (
	"pgcdc/emit/codec"
	"pgcdc/record"
	"pgcdc/record/wire"
)

// SchemaOf returns the schema of a struct.
func SchemaOf(t *wire.Type) (string, error) { return compile(defined{}.typeOf(t).(object)) }

type document struct {
	*wire.Type
	id int32
}

// NewDocument encodes a struct whose schema has an id.
func NewDocument(t *wire.Type, id int32) codec.Document { return document{t, id} }

func (d document) Append(dst []byte, value record.Cell) []byte {
	return appendValue(appendFrame(dst, d.id), d.Type, value)
}

func (d document) Read(data []byte) (record.Cell, error) {
	r := newReader(data, d.id)
	value := r.value(d.Type)
	return value, r.finish()
}

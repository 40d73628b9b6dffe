package json

import (
	"pgcdc/emit/codec"
	"pgcdc/record"
	"pgcdc/record/wire"
)

type structDocument struct {
	*wire.Type
	head, tail string
}

// NewDocument encodes a struct in one of the two encodings.
func NewDocument(t *wire.Type, encoding string) codec.Document {
	if encoding == wire.JSONWithSchema {
		return structDocument{t, beforeSchema + string(appendSchema(nil, t, "")) + beforePayload, "}"}
	}
	return structDocument{Type: t}
}

func (d structDocument) Append(dst []byte, value record.Cell) []byte {
	return append(appendValue(append(dst, d.head...), d.Type, value), d.tail...)
}

func (d structDocument) Read(data []byte) (record.Cell, error) {
	r := newPayloadReader(data, d.head)
	value := r.value(d.Type, r.after(""))
	return value, r.finish(d.tail)
}

package avro

import (
	"encoding/binary"

	"pgcdc/emit/codec"
)

// Codec is the [codec.Codec] of Avro.
type Codec struct {
	*codec.Layout
	keyID, valueID int32

	// The parts of the source record that never change, already encoded.
	sourceHead, database, table []byte
	version                     int64
}

// New makes a codec for a layout whose schemas have the given ids.
func New(l *codec.Layout, keyID, valueID int32, s codec.Source) *Codec {
	return &Codec{
		Layout: l, keyID: keyID, valueID: valueID, version: int64(s.Version),
		sourceHead: appendText(appendText(appendText(nil, s.Release), codec.Connector), s.Pipeline),
		database:   appendText(nil, s.Database),
		table:      appendText(appendText(nil, s.Table.Schema), s.Table.Name),
	}
}

// Tag is the id of the value's schema.
func (c *Codec) Tag() int { return int(c.valueID) }

// TagOf implements [codec.Codec].
func (*Codec) TagOf(value []byte, _ int) int {
	id, _ := SchemaID(value)
	return int(id)
}

// Name implements [codec.Codec].
func (*Codec) Name(field string) string { return Name(field) }

const frameBytes = 5

func appendFrame(dst []byte, id int32) []byte {
	return binary.BigEndian.AppendUint32(append(dst, 0), uint32(id))
}

// SchemaID returns the id in the frame of a key or value.
func SchemaID(data []byte) (id int32, ok bool) {
	if len(data) < frameBytes || data[0] != 0 {
		return 0, false
	}
	return int32(binary.BigEndian.Uint32(data[1:])), true
}

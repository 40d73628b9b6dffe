package avro

import (
	"encoding/binary"

	"pgcdc/record"
)

// connector is the name under which Debezium's consumers know a Postgres source.
const connector = "postgresql"

// Source is what every record of one version of a table says of its origin.
type Source struct {
	// Release is pgcdc's version.
	Release  string
	Pipeline string
	Database string
	Table    record.Table
	Version  int
}

// Codec writes and reads the records of one version of a table. It is safe for
// concurrent use.
type Codec struct {
	row            *record.Schema
	fields         []field
	key            []int
	flat           bool
	keyID, valueID int32

	// The parts of the source record that never change, already encoded.
	sourceHead, database, table []byte
	version                     int64
}

// wire is how a field's values are laid out.
type wire uint8

const (
	wireBytes wire = iota
	wireLong
	wireDouble
	wireBool
	wireDecimal
	wireInstant // an instant as text
)

type field struct {
	record.Field
	avroName string
	wire     wire
}

// NewCodec makes a codec for a layout whose schemas have the given ids.
func NewCodec(l *Layout, keyID, valueID int32, s Source) (*Codec, error) {
	key, err := l.keyPositions()
	if err != nil {
		return nil, err
	}
	c := &Codec{row: l.Row, key: key, flat: l.Flat, keyID: keyID, valueID: valueID, version: int64(s.Version)}
	for _, f := range l.Row.Fields() {
		c.fields = append(c.fields, field{f, Name(f.Name), wireOf(f, l.Micros)})
	}
	c.sourceHead = appendText(appendText(appendText(nil, s.Release), connector), s.Pipeline)
	c.database = appendText(nil, s.Database)
	c.table = appendText(appendText(nil, s.Table.Schema), s.Table.Name)
	return c, nil
}

func wireOf(f record.Field, micros bool) wire {
	switch {
	case f.Refinement == record.Decimal:
		return wireDecimal
	case f.Type == record.Timestamp && f.Refinement == record.Plain && !micros:
		return wireInstant
	case f.Type == record.Timestamp || f.Type == record.Int64:
		return wireLong
	case f.Type == record.Float64:
		return wireDouble
	case f.Type == record.Bool:
		return wireBool
	}
	return wireBytes
}

// Schema is the schema of the codec's rows.
func (c *Codec) Schema() *record.Schema { return c.row }

// Key lists the positions of the key's fields in a row.
func (c *Codec) Key() []int { return c.key }

// Flat reports whether values are bare rows.
func (c *Codec) Flat() bool { return c.flat }

// Version is the table's version.
func (c *Codec) Version() int { return int(c.version) }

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

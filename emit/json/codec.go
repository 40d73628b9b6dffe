// Package json writes and reads pgcdc's records in JSON, as Kafka Connect's converter writes
// them: compact, with every field in the schema's order, and with or without that schema.
//
// The reader expects the very bytes that the writer has between values, so it needs no general parser.
package json

import (
	"fmt"

	"pgcdc/emit/codec"
	"pgcdc/record/celljson"
	"pgcdc/record/wire"
)

// Codec is the [codec.Codec] of JSON.
type Codec struct {
	*codec.Layout
	key, value document
	version    int

	// The parts of the source that never change, each with the name of the field that follows.
	sourceHead, database, table, sourceTail string
}

// document is the text around the values of a key or a row.
type document struct {
	fields []wire.Field
	// head and tail wrap the payload, and are empty if there is no schema.
	head, tail string
	// labels come before each field's value, as in ,"id":
	labels []string
}

// New makes a codec for a layout.
func New(l *codec.Layout, s codec.Source) *Codec {
	c := &Codec{
		Layout: l, key: newDocument(l.KeyFields), value: newDocument(l.Fields), version: s.Version,
		sourceHead: fmt.Sprintf(`,"source":{"version":%s%s%s,"ts_ms":`, quote(s.Release), beforePipeline, quote(s.Pipeline)),
		database:   fmt.Sprintf(`","db":%s,"sequence":null,"ts_us":`, quote(s.Database)),
		table:      fmt.Sprintf(`,"schema":%s,"table":%s,"txId":`, quote(s.Table.Schema), quote(s.Table.Name)),
		sourceTail: fmt.Sprintf(`%s%d},"transaction":`, beforeVersion, s.Version),
	}
	if l.Encoding == wire.JSONWithSchema {
		key, value := Schemas(l)
		c.key.head, c.key.tail = beforeSchema+key+beforePayload, "}"
		c.value.head, c.value.tail = beforeSchema+value+beforePayload, "}"
	}
	return c
}

const (
	beforeSchema   = `{"schema":`
	beforePayload  = `,"payload":`
	beforePipeline = `,"connector":"` + codec.Connector + `","name":`
	beforeVersion  = `,"schema_version":`
	noMarkers      = `,"exact":null,"reread":null,"unavailable":null}`
)

func newDocument(fields []wire.Field) document {
	d, separator := document{fields: fields}, ""
	for _, f := range fields {
		d.labels, separator = append(d.labels, separator+quote(f.Source.Name)+":"), ","
	}
	return d
}

func quote(text string) string {
	return string(celljson.EscapeSurrogates(celljson.AppendString(nil, text), 0))
}

// Tag is the table's version.
func (c *Codec) Tag() int { return c.version }

// Name implements [codec.Codec].
func (*Codec) Name(field string) string { return field }

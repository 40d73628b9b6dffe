package topics

import (
	"fmt"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/emit/avro"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
)

// Layout gives the Avro layout of a version.
func Layout(v *catalog.Version) *avro.Layout {
	return &avro.Layout{Topic: v.Topic, Row: v.Schema, Key: v.KeyFields(), Aliases: v.Aliases, Flat: v.Flat, Micros: v.Micros}
}

// Codec gives the codec of a version, whose table and number it adds to source.
func Codec(v *catalog.Version, source avro.Source) (*avro.Codec, error) {
	source.Table, source.Version = v.Table, v.Number
	return avro.NewCodec(Layout(v), v.KeyID, v.ValueID, source)
}

// Publisher is what a record says of the program that wrote it.
type Publisher struct{ Release, Pipeline, Database string }

// Route says how a version is published to a topic.
func Route(cfg *config.Config, v *catalog.Version, topic kafka.Topic, by Publisher) (*emit.Route, error) {
	codec, err := Codec(v, avro.Source{Release: by.Release, Pipeline: by.Pipeline, Database: by.Database})
	if err != nil {
		return nil, err
	}
	return &emit.Route{Table: v.Table, Topic: &topic, Codec: codec, OmitOversized: cfg.OnOversized == config.Omit}, nil
}

// Decoder reads the records of one table, on any of its topics. It needs no
// registry, as the history has every schema.
type Decoder struct {
	byKey, byValue map[int32]*avro.Codec
}

// NewDecoder makes a decoder for a table's versions.
func NewDecoder(h catalog.History) (*Decoder, error) {
	d := &Decoder{map[int32]*avro.Codec{}, map[int32]*avro.Codec{}}
	for _, v := range h {
		codec, err := Codec(v, avro.Source{})
		if err != nil {
			return nil, err
		}
		d.byKey[v.KeyID], d.byValue[v.ValueID] = codec, codec
	}
	return d, nil
}

// Decode reads a record. It fails with [avro.ErrForeign] for one that another
// program wrote, or that is newer than the history.
func (d *Decoder) Decode(r kafka.Record) (emit.Message, error) {
	codecs, framed := d.byValue, r.Value
	if r.Value == nil {
		codecs, framed = d.byKey, r.Key
	}
	m, err := emit.Message{}, avro.ErrForeign
	if id, ok := avro.SchemaID(framed); ok && codecs[id] != nil {
		m, err = emit.Decode(codecs[id], r)
	}
	if err != nil {
		return emit.Message{}, fmt.Errorf("partition %d, offset %d: %w", r.Partition, r.Offset, err)
	}
	return m, nil
}

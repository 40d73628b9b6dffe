package topics

import (
	"slices"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/emit/avro"
	"pgcdc/emit/kafka"
)

// Digests hashes the rows on one topic, of any of its versions.
type Digests struct {
	byValue map[int32]*avro.Digester
	// Ignored are the fields of columns that are gone, or have other names. A row need not be
	// sent again to be rid of those. It is sent again to be rid of one that is now left out.
	Ignored []string
}

// NewDigests takes the versions on a topic.
func NewDigests(versions catalog.History) (*Digests, error) {
	d, latest := &Digests{byValue: map[int32]*avro.Digester{}}, versions.Latest()
	ignored := map[string]bool{}
	for _, v := range versions {
		for _, c := range v.Shape.Columns {
			_, present := latest.Shape.Column(c.Name)
			if !present && !ignored[c.Name] && v.Schema.IndexOf(c.Name) >= 0 && latest.Schema.IndexOf(c.Name) < 0 {
				ignored[c.Name], d.Ignored = true, append(d.Ignored, c.Name)
			}
		}
	}
	slices.Sort(d.Ignored)
	for _, v := range versions {
		codec, err := Codec(v, avro.Source{})
		if err != nil {
			return nil, err
		}
		d.byValue[v.ValueID] = codec.Digester(func(name string) bool { return ignored[name] })
	}
	return d, nil
}

// Of hashes a record's row, and reports false if it has none. A value that no version
// wrote gets a digest that no row has.
func (d *Digests) Of(r kafka.Record) (sum uint64, hasRow bool) {
	const unknown = 0
	if r.Value == nil {
		return 0, false
	}
	id, _ := avro.SchemaID(r.Value)
	if d.byValue[id] == nil {
		return unknown, true
	}
	sum, hasRow, err := emit.Digest(d.byValue[id], r)
	if err != nil {
		return unknown, true
	}
	return sum, hasRow
}

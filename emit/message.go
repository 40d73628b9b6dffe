package emit

import (
	"cmp"
	"strconv"

	"pgcdc/emit/avro"
	"pgcdc/emit/codec"
	"pgcdc/emit/json"
	"pgcdc/emit/kafka"
	"pgcdc/record"
)

// Message is a published record, read back.
type Message struct {
	record.Change
	// Version is the table's version. A tombstone does not say, and has 0.
	Version int
	// Tombstone marks a record with no value. It reads as a Delete of its key,
	// with only a position for its origin.
	Tombstone bool
}

// Decode reads a record that was published in a format, and fails with [codec.ErrForeign]
// for any other. The message may refer to the record's bytes.
func Decode(f *codec.Format, r kafka.Record) (m Message, err error) {
	e := codec.Envelope{Op: record.Delete}
	if r.Value != nil {
		e, err = f.ReadValue(r.Value)
	}
	if err := cmp.Or(err, readHeaders(r.Headers, &e)); err != nil {
		return Message{}, err
	}
	m.Version, m.Tombstone = e.Version, r.Value == nil
	m.Change, err = f.Change(&e)
	switch {
	case m.Tombstone:
		m.KeyOnly = true
		m.Before, err = f.DecodeKey(r.Key)
	case m.Op == record.Delete && f.Layout.Flat:
		m.Before, m.After = m.After, record.Row{}
	}
	return m, err
}

// TagOf is [codec.Codec.TagOf] for a record that has a value. f is any format on its topic.
func TagOf(f *codec.Format, r kafka.Record) int {
	version := 0
	if text := header(r, headerVersion); text != nil {
		version, _ = strconv.Atoi(string(text)) // what is no number is no version
	}
	return f.TagOf(r.Value, version)
}

// Publisher reports whether pgcdc published a record, for any table and in any format.
// It names the pipeline if the record does; see [Route.Signed].
func Publisher(r kafka.Record) (pipeline string, ours bool) {
	if header(r, headerPosition) != nil {
		return string(header(r, headerPipeline)), true
	}
	if pipeline, ours = avro.Publisher(r.Value); ours {
		return pipeline, true
	}
	return json.Publisher(r.Value)
}

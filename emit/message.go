package emit

import (
	"slices"

	"pgcdc/emit/avro"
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

// Decode reads a record that was published with the codec's schemas, and fails
// with [avro.ErrForeign] for any other. The message may refer to the record's bytes.
func Decode(codec *avro.Codec, r kafka.Record) (m Message, err error) {
	if r.Value == nil {
		m.Op, m.KeyOnly, m.Tombstone = record.Delete, true, true
		m.Before, err = codec.DecodeKey(r.Key)
	} else {
		m.Change, m.Version, err = codec.DecodeValue(r.Value)
	}
	if err != nil {
		return Message{}, err
	}
	return m, readHeaders(codec, r.Headers, &m)
}

// Recognizes reports whether pgcdc published a record, for any table and version.
func Recognizes(r kafka.Record) bool {
	return slices.ContainsFunc(r.Headers, func(h kafka.Header) bool { return h.Key == headerPosition }) || avro.IsEnvelope(r.Value)
}

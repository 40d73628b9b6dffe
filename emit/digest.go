package emit

import (
	"pgcdc/emit/avro"
	"pgcdc/emit/kafka"
	"pgcdc/record"
)

// Digest hashes the row of a record that has a value; see [avro.Digester]. It reports
// false for a delete.
func Digest(d *avro.Digester, r kafka.Record) (sum uint64, hasRow bool, err error) {
	markers, err := markersOf(r.Headers)
	if err != nil {
		return 0, false, err
	}
	return d.Digest(r.Value, markers)
}

// Preview encodes rows as a backfill would publish them. The zero value is ready, and is
// for one goroutine.
type Preview struct{ encoder }

// Record returns the record for a row of a table with a key. It is valid until the next
// call. It has no value if the row cannot be published, and then perhaps no key.
func (p *Preview) Record(r *Route, row record.Row) (preview kafka.Record) {
	c := record.Change{Op: record.Read, After: row}
	if p.encodeKey(r, &c) != nil {
		return preview
	}
	preview.Key = p.key
	// Any time will do that has the usual size.
	if p.encode(r, &c, record.PostgresEpoch) != nil {
		return preview
	}
	preview.Value = p.value
	if r.Codec.Flat() {
		preview.Headers = markerHeaders(nil, r.Codec.Markers(&c))
	}
	return preview
}

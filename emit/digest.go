package emit

import (
	"strconv"

	"pgcdc/emit/codec"
	"pgcdc/emit/kafka"
	"pgcdc/record"
)

// Digest hashes the row of a record that has a value. It reports false for a delete.
func Digest(d *codec.Digester, r kafka.Record) (sum uint64, hasRow bool, err error) {
	if string(header(r, headerOp)) == record.Delete.String() {
		return 0, false, nil
	}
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
	if r.Format.Layout.Flat {
		version := kafka.Header{Key: headerVersion, Value: strconv.AppendInt(nil, int64(r.Format.Source.Version), 10)}
		preview.Headers = markerHeaders([]kafka.Header{version}, p.Markers())
	}
	return preview
}

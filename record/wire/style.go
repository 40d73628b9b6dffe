package wire

import "pgcdc/record"

// The encodings. Avro has no name, since it is the default.
const (
	Avro           = ""
	PlainJSON      = "json"
	JSONWithSchema = "json-with-schema"
)

// Style is how the rows of one version of a table are published, as far as that is not the
// default. Its JSON is a stored format.
type Style struct {
	Encoding string `json:"encoding,omitempty"`
	// Forms has one for each field of a row, or none.
	Forms []Form `json:"forms,omitempty"`
	// KeyForms are those that the key's fields had when the topic was made, since its bytes must not change.
	KeyForms []Form `json:"key_forms,omitempty"`
	// Added are the envelope's fields that follow a flat row, such as source.ts_ms.
	Added []string `json:"added,omitempty"`
	// RewritesDeletes gives the delete of a flat row a record.
	RewritesDeletes bool `json:"rewrites_deletes,omitempty"`
	NoTombstones    bool `json:"no_tombstones,omitempty"`
	// PartitionBy names the key's fields that choose a record's partition.
	PartitionBy []string `json:"partition_by,omitempty"`
	// Outbox is set if the rows are published as events. Nothing else counts then.
	Outbox *Outbox `json:"outbox,omitempty"`
}

// FormOf is the form of the field at a position. micros is the setting for instants, in a style without forms.
func (s *Style) FormOf(row *record.Schema, i int, micros bool) Form {
	switch f := row.Field(i); {
	case i < len(s.Forms):
		return s.Forms[i]
	case micros && f.Type == record.Timestamp && f.Refinement == record.Plain:
		return Form{Name: Micros}
	}
	return Form{}
}

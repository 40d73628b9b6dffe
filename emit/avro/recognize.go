package avro

import "bytes"

// IsEnvelope reports whether a value is an envelope that pgcdc wrote, under any
// schema. The rows at its start cannot be read without the schema, but all that
// follows the connector's name has one layout, which differs from Debezium's.
func IsEnvelope(value []byte) bool {
	if _, framed := SchemaID(value); !framed {
		return false
	}
	name := appendText(nil, connector)
	for at := bytes.LastIndex(value, name); at >= 0; at = bytes.LastIndex(value[:at], name) {
		r := reader{data: value[at:]}
		if _, version, _ := r.afterRelease(); version > 0 && r.finish() == nil {
			return true
		}
	}
	return false
}

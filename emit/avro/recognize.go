package avro

import (
	"bytes"

	"pgcdc/emit/codec"
)

// Publisher names the pipeline that wrote an envelope, under any schema, and reports false if
// none did. The rows at its start cannot be read without the schema, but all that follows the
// connector's name has one layout, which differs from Debezium's.
func Publisher(value []byte) (pipeline string, ok bool) {
	if _, framed := SchemaID(value); !framed {
		return "", false
	}
	name := appendText(nil, codec.Connector)
	for at := bytes.LastIndex(value, name); at >= 0; at = bytes.LastIndex(value[:at], name) {
		r, e := reader{data: value[at:]}, codec.Envelope{}
		if pipeline := r.afterRelease(&e); e.Version > 0 && r.finish() == nil {
			return string(pipeline), true
		}
	}
	return "", false
}

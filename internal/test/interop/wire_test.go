//go:build interop

package interop

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed/audit"
)

type object = map[string]any

// wire reads the topics of either connector, assuming nothing but framed Avro.
type wire struct {
	T       testing.TB
	prefix  string
	reader  *audit.Reader
	schemas map[uint32]*wireSchema
}

func newWire(t testing.TB, prefix string, brokers []string, registry string) wire {
	return wire{t, prefix, &audit.Reader{Brokers: brokers, Registry: "http://" + registry}, map[uint32]*wireSchema{}}
}

type wireSchema struct {
	codec *goavro.Codec
	// records describes the types of the fields, by the last word of a record's name and by field.
	records map[string]map[string]string
	name    string
}

// wireRecord is a Kafka record whose values have no unions and no logical types.
type wireRecord struct {
	key, value             object
	keySchema, valueSchema *wireSchema
	headers                []string
}

func (w wire) read(table string) (records []wireRecord) {
	all, err := w.reader.Records(w.T.Context(), w.prefix+".public."+table)
	require.NoError(w.T, err)
	for _, raw := range all {
		var record wireRecord
		record.key, record.keySchema = w.decode(raw.Key)
		record.value, record.valueSchema = w.decode(raw.Value)
		for _, header := range raw.Headers {
			record.headers = append(record.headers, header.Key)
		}
		records = append(records, record)
	}
	return records
}

func (w wire) decode(data []byte) (object, *wireSchema) {
	if data == nil {
		return nil, nil
	}
	require.Zero(w.T, data[0])
	id := binary.BigEndian.Uint32(data[1:])
	if w.schemas[id] == nil {
		w.schemas[id] = w.fetch(id)
	}
	native, _, err := w.schemas[id].codec.NativeFromBinary(data[5:])
	require.NoError(w.T, err)
	return withoutUnions(native.(object)), w.schemas[id]
}

func (w wire) fetch(id uint32) *wireSchema {
	root := w.whole(fmt.Sprintf("/ids/contentIds/%d", id))
	text, err := json.Marshal(root)
	require.NoError(w.T, err)
	schema := &wireSchema{records: map[string]map[string]string{}}
	schema.codec, err = goavro.NewCodec(strings.ReplaceAll(string(text), `"logicalType"`, `"ignored"`))
	require.NoError(w.T, err, "%s", text)
	schema.describe(root)
	schema.name = strings.TrimPrefix(fmt.Sprintf("%s.%s", root["namespace"], root["name"]), w.prefix)
	return schema
}

// whole puts back the records that Apicurio's converter registers apart.
func (w wire) whole(path string) (schema object) {
	var references []struct{ ArtifactID, Version, Name string }
	w.get(path, &schema)
	w.get(path+"/references", &references)
	for _, r := range references {
		inline(schema, r.Name, w.whole("/groups/default/artifacts/"+r.ArtifactID+"/versions/"+r.Version))
	}
	return schema
}

func (w wire) get(path string, into any) {
	response, err := http.Get(w.reader.Registry + "/apis/registry/v2" + path)
	require.NoError(w.T, err)
	defer response.Body.Close()
	require.Equal(w.T, http.StatusOK, response.StatusCode, path)
	require.NoError(w.T, json.NewDecoder(response.Body).Decode(into))
}

func inline(schema any, name string, definition object) any {
	switch schema := schema.(type) {
	case string:
		if schema == name {
			return definition
		}
	case []any:
		for i := range schema {
			schema[i] = inline(schema[i], name, definition)
		}
	case object:
		for _, key := range []string{"type", "items", "fields"} {
			if part, ok := schema[key]; ok {
				schema[key] = inline(part, name, definition)
			}
		}
	}
	return schema
}

// describe names an Avro type briefly, and notes the records in it.
func (s *wireSchema) describe(schema any) string {
	switch schema := schema.(type) {
	case []any:
		return s.describe(schema[len(schema)-1]) + s.describe(schema[0])
	case string:
		return strings.TrimSuffix(schema[strings.LastIndex(schema, ".")+1:], "null")
	}
	properties := schema.(object)
	switch properties["type"] {
	case "array":
		return "array of " + s.describe(properties["items"])
	case "map":
		return "map of " + s.describe(properties["values"])
	case "record":
		name, fields := properties["name"].(string), map[string]string{}
		for _, field := range properties["fields"].([]any) {
			fields[field.(object)["name"].(string)] = s.describe(field.(object)["type"])
		}
		s.records[name] = fields
		return name
	}
	description := properties["type"].(string)
	for _, property := range []string{"logicalType", "connect.name"} {
		if value, ok := properties[property]; ok {
			description += " " + s.describe(value)
		}
	}
	if _, ok := properties["precision"]; ok {
		description += fmt.Sprintf("(%v,%v)", properties["precision"], properties["scale"])
	}
	return description
}

func withoutUnions(record object) object {
	for name, value := range record {
		record[name] = branch(value)
	}
	return record
}

// branch takes a value out of goavro's one-entry map. No record of the tests has only one field, but for keys.
func branch(value any) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = branch(value[i])
		}
	case object:
		for _, only := range value {
			if len(value) == 1 {
				return branch(only)
			}
		}
		return withoutUnions(value)
	}
	return value
}

package registry

import (
	"encoding/json"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
)

// lookUp finds the version that has a schema. Clients parse and print a schema
// before they ask, so its layout and the spelling of its names do not count.
// Avro's canonical form would not do: it drops a decimal's scale.
func lookUp(r *http.Request, versions []Entry) any {
	const maxLookUpBytes = 4 << 20
	var body schemaBody
	var wanted any
	if json.NewDecoder(io.LimitReader(r.Body, maxLookUpBytes)).Decode(&body) != nil || json.Unmarshal([]byte(body.Schema), &wanted) != nil {
		return badSchema
	}
	wanted = withFullNames(wanted, "")
	for _, e := range versions {
		var candidate any
		if json.Unmarshal([]byte(e.Schema), &candidate) == nil && reflect.DeepEqual(withFullNames(candidate, ""), wanted) {
			return e
		}
	}
	return noSchema
}

var builtinTypes = []string{"null", "boolean", "int", "long", "float", "double", "bytes", "string", "record", "enum", "array", "map", "fixed"}

// withFullNames changes a schema in place.
func withFullNames(schema any, namespace string) any {
	switch s := schema.(type) {
	case string:
		if !slices.Contains(builtinTypes, s) {
			return fullName(s, namespace)
		}
	case []any: // a union's branches, or a record's fields
		for i := range s {
			s[i] = withFullNames(s[i], namespace)
		}
	case map[string]any:
		if name, ok := s["name"].(string); ok && (s["type"] == "record" || s["type"] == "enum" || s["type"] == "fixed") {
			if own, ok := s["namespace"].(string); ok {
				namespace = own
			}
			name = fullName(name, namespace)
			s["name"], namespace = name, name[:strings.LastIndexByte(name, '.')]
			delete(s, "namespace")
		}
		for _, part := range []string{"type", "fields", "items", "values"} {
			if inner, ok := s[part]; ok {
				s[part] = withFullNames(inner, namespace)
			}
		}
	}
	return schema
}

func fullName(name, namespace string) string {
	if strings.Contains(name, ".") {
		return name
	}
	return namespace + "." + name
}

package audit

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/linkedin/goavro/v2"
)

// schema decodes one Avro record schema. goavro is given it without logical
// types, which it decodes with loss, and the tree of nodes interprets them.
type schema struct {
	codec *goavro.Codec
	root  *node
}

// node is one type within a schema.
type node struct {
	kind        string // an Avro type's name, or "union"
	name        string // a record's, without its namespace
	logicalType string
	scale       int
	zoned       bool
	inner       *node // an array's or map's elements, or a union's branch that is not null

	fields  []field
	columns []string
}

type field struct {
	name, column string
	*node
}

func parseSchema(text string) (*schema, error) {
	var tree any
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		return nil, err
	}
	root, err := records{}.parse(tree)
	if err != nil {
		return nil, err
	}
	if root.kind != "record" {
		return nil, errors.New("it is not a record")
	}
	stripped, err := json.Marshal(tree)
	if err != nil {
		return nil, err
	}
	codec, err := goavro.NewCodec(string(stripped))
	return &schema{codec: codec, root: root}, err
}

// records holds the records defined so far, by name without namespace.
type records map[string]*node

func lastName(name string) string { return name[strings.LastIndex(name, ".")+1:] }

func property[T any](object map[string]any, name string) T {
	value, _ := object[name].(T)
	return value
}

// parse also removes the logical types from tree.
func (r records) parse(tree any) (*node, error) {
	switch tree := tree.(type) {
	case string:
		return cmp.Or(r[lastName(tree)], &node{kind: tree}), nil
	case []any:
		if len(tree) != 2 || (tree[0] != "null" && tree[1] != "null") {
			return nil, fmt.Errorf("the union %v is not of null and one other type", tree)
		}
		branch := tree[1]
		if branch == "null" {
			branch = tree[0]
		}
		inner, err := r.parse(branch)
		return &node{kind: "union", inner: inner}, err
	case map[string]any:
		return r.parseObject(tree)
	}
	return nil, fmt.Errorf("%v is not a type", tree)
}

func (r records) parseObject(object map[string]any) (n *node, err error) {
	n = &node{
		kind:        property[string](object, "type"),
		name:        lastName(property[string](object, "name")),
		logicalType: property[string](object, "logicalType"),
		scale:       int(property[float64](object, "scale")),
		zoned:       object["connect.name"] == "io.debezium.time.ZonedTimestamp",
	}
	delete(object, "logicalType")
	switch n.kind {
	case "array":
		n.inner, err = r.parse(object["items"])
	case "map":
		n.inner, err = r.parse(object["values"])
	case "record":
		r[n.name] = n
		for _, entry := range property[[]any](object, "fields") {
			entry, _ := entry.(map[string]any)
			f := field{name: property[string](entry, "name")}
			f.column = cmp.Or(property[string](entry, "pg.name"), f.name)
			if f.node, err = r.parse(entry["type"]); err != nil {
				return nil, fmt.Errorf("field %s: %w", f.name, err)
			}
			n.fields, n.columns = append(n.fields, f), append(n.columns, f.column)
		}
	}
	return n, err
}

// field returns the type of a record's field, less its union with null; or nil.
func (n *node) field(name string) *node {
	for _, f := range n.fields {
		if f.name == name && f.kind == "union" {
			return f.inner
		}
		if f.name == name {
			return f.node
		}
	}
	return nil
}

func (s *schema) decode(body []byte, inKey bool) (Row, error) {
	native, rest, err := s.codec.NativeFromBinary(body)
	if err != nil {
		return nil, err
	}
	if len(rest) > 0 {
		return nil, fmt.Errorf("%d bytes follow the record", len(rest))
	}
	return s.root.interpretRecord(native.(map[string]any), inKey)
}

// interpret turns one of goavro's values into a value of a Row.
func (n *node) interpret(native any, inKey bool) (_ any, err error) {
	switch value := native.(type) {
	case map[string]any:
		if n.kind == "record" {
			return n.interpretRecord(value, inKey)
		}
		for name, entry := range value {
			if n.kind == "union" {
				return n.inner.interpret(entry, inKey)
			}
			if value[name], err = n.inner.interpret(entry, inKey); err != nil {
				return nil, err
			}
		}
	case []any:
		for i, element := range value {
			if value[i], err = n.inner.interpret(element, inKey); err != nil {
				return nil, err
			}
		}
	default:
		return n.interpretScalar(native, inKey)
	}
	return native, nil
}

func (n *node) interpretScalar(native any, inKey bool) (any, error) {
	switch value := native.(type) {
	case int32:
		return n.interpretScalar(int64(value), inKey)
	case int64:
		if n.logicalType != "" {
			return spellTemporal(n.logicalType, value, inKey)
		}
	case []byte:
		if n.logicalType == "decimal" {
			return spellDecimal(value, n.scale)
		}
	case string:
		if n.zoned {
			return spellZoned(value)
		}
	}
	return native, nil
}

func (n *node) interpretRecord(native map[string]any, inKey bool) (row Row, err error) {
	row = make(Row, len(n.fields))
	for _, f := range n.fields {
		if row[f.column], err = f.interpret(native[f.name], inKey); err != nil {
			return nil, fmt.Errorf("field %s: %w", f.name, err)
		}
	}
	return row, nil
}

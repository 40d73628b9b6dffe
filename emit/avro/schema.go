package avro

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"pgcdc/emit/codec"
	"pgcdc/record/wire"

	"github.com/linkedin/goavro/v2"
)

type object = map[string]any

// Schemas returns the key's and the value's schema. A layout without a key has no key schema.
func Schemas(l *codec.Layout) (key, value string, err error) {
	if len(l.KeyFields) > 0 {
		if key, err = compile(defined{}.row(l.Topic+".Key", l.KeyFields, nil)); err != nil {
			return "", "", err
		}
	}
	d := defined{}
	root := d.row(l.Topic+".Value", l.Fields, l.Aliases)
	if !l.Flat {
		fields := []object{field("before", root, true), field("after", root["connect.name"], true)}
		root = named(l.Topic+".Envelope", append(fields, d.members(codec.AfterRows())...))
	}
	value, err = compile(root)
	return key, value, err
}

func compile(schema object) (string, error) {
	text, err := json.Marshal(schema)
	if err == nil {
		_, err = goavro.NewCodec(string(text))
	}
	if err != nil {
		return "", fmt.Errorf("schema %s: %w", schema["connect.name"], err)
	}
	return string(text), nil
}

func named(name string, fields []object) object {
	name = Namespace(name)
	dot := strings.LastIndexByte(name, '.')
	return object{"type": "record", "namespace": name[:dot], "name": name[dot+1:], "connect.name": name, "fields": append([]object{}, fields...)}
}

func field(name string, schema any, optional bool) object {
	if optional {
		return object{"name": name, "type": []any{"null", schema}, "default": nil}
	}
	return object{"name": name, "type": schema}
}

// defined has the records that a schema has so far. Avro wants each once, and then only its name.
type defined map[string]bool

func (d defined) row(name string, fields []wire.Field, aliases map[string][]string) object {
	var list []object
	for _, f := range fields {
		column := f.Source.Name
		o := field(Name(column), d.typeOf(&f.Type), f.Optional)
		if Name(column) != column {
			o["pg.name"] = column
		}
		// A schema's id must be enough to tell how its values are read back.
		if conversion := f.Conversion(); conversion != "" {
			o["pg.form"] = conversion
		}
		var legal []string
		for _, alias := range aliases[column] {
			legal = append(legal, Name(alias))
		}
		if legal != nil {
			o["aliases"] = legal
		}
		list = append(list, o)
	}
	return named(name, list)
}

func (d defined) members(members []wire.Member) (fields []object) {
	for _, m := range members {
		fields = append(fields, field(m.Name, d.typeOf(&m.Type), m.Optional))
	}
	return fields
}

var primitives = map[wire.Kind]string{wire.Int16: "int", wire.Int32: "int", wire.Int64: "long"}

func (d defined) typeOf(t *wire.Type) any {
	o := object{"type": cmp.Or(primitives[t.Kind], t.Kind.String())}
	switch {
	case t.Kind == wire.Struct && d[t.Name]:
		return t.Name
	case t.Kind == wire.Struct:
		o, d[t.Name] = named(t.Name, d.members(t.Members)), true
	case t.Kind == wire.Map:
		o["values"] = d.typeOf(t.Items)
	case t.Kind == wire.Array && t.Items.Optional:
		o["items"] = []any{"null", d.typeOf(t.Items)}
	case t.Kind == wire.Array:
		o["items"] = d.typeOf(t.Items)
	case t.Kind == wire.Int16:
		o["connect.type"] = "int16"
	}
	annotate(o, t)
	if len(o) == 1 {
		return o["type"]
	}
	return o
}

func annotate(o object, t *wire.Type) {
	if t.Logical != "" {
		o["logicalType"] = t.Logical
	}
	if t.Logical == "decimal" {
		o["precision"], o["scale"] = t.Precision, t.Scale
	}
	// Connect's converter refuses the exact dates and decimals beside a name of its own.
	if t.Name == "" || t.Version == 0 && (t.Logical == "date" || t.Logical == "decimal") {
		return
	}
	o["connect.name"] = t.Name
	if t.Version > 0 {
		o["connect.version"] = t.Version
	}
	if len(t.Parameters) > 0 {
		parameters := object{}
		for _, p := range t.Parameters {
			parameters[p.Name] = p.Value
		}
		o["connect.parameters"] = parameters
	}
}

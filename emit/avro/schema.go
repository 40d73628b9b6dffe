package avro

import (
	"encoding/json"
	"fmt"

	"github.com/linkedin/goavro/v2"

	"pgcdc/record"
)

// Layout is everything that decides a topic's Avro schemas.
type Layout struct {
	// Topic gives the records their names.
	Topic string
	Row   *record.Schema
	// Key names fields of Row. It is empty for a keyless table.
	Key []string
	// Aliases are the earlier names of fields.
	Aliases map[string][]string
	// Flat leaves the envelope out.
	Flat bool
	// Micros writes instants as numbers instead of strings.
	Micros bool
}

type object = map[string]any

// Schemas returns the key's and the value's schema. A layout without a key has
// no key schema.
func (l *Layout) Schemas() (key, value string, err error) {
	positions, err := l.keyPositions()
	if err != nil {
		return "", "", err
	}
	var keyFields, rowFields []object
	for _, i := range positions {
		keyFields = append(keyFields, l.field(l.Row.Field(i), nil))
	}
	for _, f := range l.Row.Fields() {
		rowFields = append(rowFields, l.field(f, l.Aliases[f.Name]))
	}
	if len(keyFields) > 0 {
		if key, err = compile(named(l.Namespace(), "Key", keyFields)); err != nil {
			return "", "", err
		}
	}
	row := named(l.Namespace(), "Value", rowFields)
	if !l.Flat {
		row = envelope(l.Namespace(), row)
	}
	value, err = compile(row)
	return key, value, err
}

func (l *Layout) keyPositions() ([]int, error) {
	positions := make([]int, len(l.Key))
	for i, name := range l.Key {
		if positions[i] = l.Row.IndexOf(name); positions[i] < 0 || l.Row.Field(positions[i]).Nullable {
			return nil, fmt.Errorf("the key of %s names %q, which is missing or nullable", l.Topic, name)
		}
	}
	return positions, nil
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

func named(namespace, name string, fields []object) object {
	return object{
		"type": "record", "namespace": namespace, "name": name,
		"connect.name": namespace + "." + name, "fields": append([]object{}, fields...),
	}
}

func required(name string, schema any) object { return object{"name": name, "type": schema} }

func optional(name string, schema any) object {
	return object{"name": name, "type": []any{"null", schema}, "default": nil}
}

func envelope(namespace string, row object) object {
	source := named("io.debezium.connector.postgresql", "Source", []object{
		required("version", "string"), required("connector", "string"), required("name", "string"),
		required("ts_ms", "long"), optional("snapshot", "string"), required("db", "string"),
		optional("sequence", "string"), optional("ts_us", "long"), optional("ts_ns", "long"),
		required("schema", "string"), required("table", "string"),
		optional("txId", "long"), optional("lsn", "long"), optional("xmin", "long"),
		required("commit_lsn", "long"), required("ordinal", "long"), required("schema_version", "int"),
	})
	transaction := named("event", "block", []object{
		required("id", "string"), required("total_order", "long"), required("data_collection_order", "long"),
	})
	names := object{"type": "array", "items": "string"}
	return named(namespace, "Envelope", []object{
		optional("before", row), optional("after", namespace+".Value"),
		required("source", source), optional("transaction", transaction), required("op", "string"),
		optional("ts_ms", "long"), optional("ts_us", "long"), optional("ts_ns", "long"),
		optional("exact", object{"type": "map", "values": "string"}),
		optional("reread", names), optional("unavailable", names),
	})
}

func (l *Layout) field(f record.Field, aliases []string) object {
	field := required(Name(f.Name), l.typeOf(f))
	if f.Nullable {
		field = optional(Name(f.Name), l.typeOf(f))
	}
	if Name(f.Name) != f.Name {
		field["pg.name"] = f.Name
	}
	var legal []string
	for _, alias := range aliases {
		legal = append(legal, Name(alias))
	}
	if legal != nil {
		field["aliases"] = legal
	}
	return field
}

var plainTypes = map[record.Type]string{
	record.String: "string", record.Int64: "long", record.Float64: "double", record.Bool: "boolean", record.Bytes: "bytes",
}

// typeOf gives dates and decimals no connect.name: Connect's converter refuses
// those logical types beside one.
func (l *Layout) typeOf(f record.Field) any {
	const debezium = "io.debezium."
	switch {
	case f.Array:
		return object{"type": "array", "items": []any{"null", l.typeOf(f.Element())}}
	case f.Refinement == record.Decimal:
		return object{"type": "bytes", "logicalType": "decimal", "precision": record.MaxDecimalDigits, "scale": f.Scale}
	case f.Refinement == record.Date:
		return object{"type": "int", "logicalType": "date"}
	case f.Refinement == record.Time:
		return object{"type": "long", "logicalType": "time-micros", "connect.name": debezium + "time.MicroTime"}
	case f.Refinement == record.Local:
		return object{"type": "long", "logicalType": "local-timestamp-micros", "connect.name": debezium + "time.MicroTimestamp"}
	case f.Refinement == record.UUID:
		return object{"type": "string", "logicalType": "uuid", "connect.name": debezium + "data.Uuid"}
	case f.Type == record.JSON:
		return object{"type": "string", "connect.name": debezium + "data.Json"}
	case f.Type == record.Timestamp && l.Micros:
		return object{"type": "long", "logicalType": "timestamp-micros"}
	case f.Type == record.Timestamp:
		return object{"type": "string", "connect.name": debezium + "time.ZonedTimestamp"}
	}
	return plainTypes[f.Type]
}

// Package wire says what consumers get for a field: its type there, and how a cell becomes a
// value of that type and comes back.
//
// Rows are exact everywhere inside pgcdc. A [Form] only decides how they are shown, and where
// it cannot hold a value, the record has Postgres's text beside it. So whatever reads a topic
// gets the table's own cells, under any settings.
package wire

import (
	"fmt"

	"pgcdc/record"
)

// Form is a way to show a field, or the elements of an array. The zero Form is the exact
// type that Avro has for it. Its JSON is a stored format.
type Form struct {
	Name Name `json:"name,omitempty"`
	// Digits is a decimal's precision, a time's decimals, or the length of a bit string.
	Digits int `json:"digits,omitempty"`
	Scale  int `json:"scale,omitempty"`
	// Labels are an enum's, with commas between them.
	Labels string `json:"labels,omitempty"`
	// Required says that Debezium's readers take no null here, and Default that its schema has a default.
	Required bool `json:"required,omitempty"`
	Default  bool `json:"default,omitempty"`
}

// Name names a form.
type Name string

// The forms of exact types.
const (
	Exact  Name = ""
	Micros Name = "micros"
	// ISO is a date or a time as text.
	ISO Name = "iso"
	// Embedded is a JSON document as part of the record.
	Embedded Name = "embedded"
	// Widened is a real in JSON.
	Widened Name = "widened"
	// Digits and Double are for decimals.
	Digits Name = "digits"
	Double Name = "double"
)

// The forms of Debezium's mapping.
const (
	Short          Name = "int16"
	Integer        Name = "int32"
	Real           Name = "float32"
	Binary         Name = "binary"
	Unscaled       Name = "decimal"
	VariableScale  Name = "variable-scale"
	JavaDigits     Name = "java-digits"
	Days           Name = "days"
	Time           Name = "time"
	Timestamp      Name = "timestamp"
	ZonedTime      Name = "zoned-time"
	ZonedTimestamp Name = "zoned-timestamp"
	Duration       Name = "duration"
	Bit            Name = "bit"
	Bits           Name = "bits"
	VariableBits   Name = "variable-bits"
	UUID           Name = "uuid"
	JSON           Name = "json"
	XML            Name = "xml"
	Ltree          Name = "ltree"
	Tsvector       Name = "tsvector"
	Enum           Name = "enum"
	Hstore         Name = "hstore"
	Point          Name = "point"
	Circle         Name = "circle"
	Line           Name = "line"
	Box            Name = "box"
	Segment        Name = "lseg"
	Path           Name = "path"
	Polygon        Name = "polygon"
	Geometry       Name = "geometry"
	Geography      Name = "geography"
	Vector         Name = "vector"
	HalfVector     Name = "halfvec"
	ShortVector    Name = "int2vector"
)

// conversion is a form, worked out for one type of cell.
type conversion struct {
	Type
	// to reports whether from gives the very cell back. Both are nil if cells go out as they are.
	// to is given values, and the NULLs that stand in for one.
	to   func(*Scratch, record.Cell) (value record.Cell, exact bool)
	from func(value record.Cell) (record.Cell, bool)
	// approximate says that everyday values are not exact.
	approximate bool
}

// convert works a form out. f is no array.
func (form Form) convert(f record.Field, inKey bool) (conversion, error) {
	switch form.Name {
	case Exact:
		return exact(f, inKey), nil
	case Micros:
		return counted(f, Type{Kind: Int64, Logical: "timestamp-micros", meaning: "microseconds"}, keyLimits(f, inKey)), nil
	case ISO:
		return iso(f, 6, Type{Kind: String, meaning: f.TypeName()}), nil
	case Embedded:
		return embedded(f, inKey), nil
	case Digits:
		return digits(f), nil
	case JavaDigits:
		return javaDigits(f, form.Scale), nil
	case Double:
		return double(f, form), nil
	case Unscaled:
		return unscaled(form.Digits, form.Scale, 1), nil
	case Days, Time, Timestamp, ZonedTimestamp:
		return debeziumTime(f, form, inKey), nil
	case Binary:
		return parsed(f, record.Field{Type: record.Bytes}, conversion{Type: Type{Kind: Bytes}}), nil
	case Bits, VariableBits:
		return bitString(form), nil
	case Enum:
		return conversion{Type: debezium(String, "data.Enum", Parameter{"allowed", form.Labels}).asText()}, nil
	}
	if c, known := fixed[form.Name]; known {
		return c, nil
	}
	return conversion{}, fmt.Errorf("field %q has the unknown form %q", f.Name, form.Name)
}

// fixed has the conversions that depend on nothing but their form's name.
var fixed = map[Name]conversion{
	Short:         {Type: Type{Kind: Int16}},
	Integer:       {Type: Type{Kind: Int32}},
	Real:          {Type: Type{Kind: Float32}},
	Widened:       widened(),
	UUID:          {Type: debezium(String, "data.Uuid")},
	JSON:          {Type: debezium(String, "data.Json").asText()},
	XML:           {Type: debezium(String, "data.Xml").asText()},
	Ltree:         {Type: debezium(String, "data.Ltree").asText()},
	Tsvector:      {Type: debezium(String, "data.Tsvector").asText()},
	VariableScale: variableScale(),
	ZonedTime:     zonedTime(),
	Duration:      duration(),
	Bit:           bit(),
	Hstore:        hstore(),
	Point:         point(),
	Circle:        circle(),
	Line:          line(),
	Box:           outline(Box),
	Segment:       outline(Segment),
	Path:          outline(Path),
	Polygon:       outline(Polygon),
	Geometry:      postGIS(geometryType),
	Geography:     postGIS(geographyType),
	Vector:        vector(debezium(Array, "data.DoubleVector"), Float64, "[%s]", ","),
	HalfVector:    vector(debezium(Array, "data.FloatVector"), Float32, "[%s]", ","),
	ShortVector:   vector(Type{Kind: Array}, Int16, "%s", " "),
}

var plainKinds = map[record.Type]Kind{record.Int64: Int64, record.Float64: Float64, record.Bool: Bool, record.Bytes: Bytes, record.String: String}

func exact(f record.Field, inKey bool) conversion {
	named := func(kind Kind, name, logical string) Type {
		return Type{Kind: kind, Name: debeziumPrefix + name, Logical: logical, meaning: name}
	}
	switch {
	case f.Refinement == record.Decimal:
		return unscaled(record.MaxDecimalDigits, f.Scale, 0)
	case f.Refinement == record.Date:
		return counted(f, named(Int32, "time.Date", "date"), keyLimits(f, inKey))
	case f.Refinement == record.Time:
		return counted(f, named(Int64, "time.MicroTime", "time-micros"), keyLimits(f, inKey))
	case f.Refinement == record.Local:
		return counted(f, named(Int64, "time.MicroTimestamp", "local-timestamp-micros"), keyLimits(f, inKey))
	case f.Refinement == record.UUID:
		return conversion{Type: named(String, "data.Uuid", "uuid")}
	case f.Type == record.JSON:
		return conversion{Type: named(String, "data.Json", "").asText()}
	case f.Type == record.Timestamp:
		return iso(f, 6, named(String, "time.ZonedTimestamp", ""))
	}
	return conversion{Type: Type{Kind: plainKinds[f.Type]}}
}

// ofText makes a conversion of a value that rows have as Postgres's text. parse gives NULL for
// text that the type cannot hold. A value is exact if it prints as that text, so show may be
// a guess, or nil.
func ofText(t Type, parse func(text string) record.Cell, show func(value record.Cell) string) conversion {
	return conversion{
		Type: t, approximate: true,
		to: func(_ *Scratch, c record.Cell) (record.Cell, bool) {
			value := parse(string(c.Bytes()))
			return value, value.HasValue() && show != nil && show(value) == string(c.Bytes())
		},
		from: func(value record.Cell) (record.Cell, bool) {
			if show == nil {
				return record.Cell{}, false
			}
			return record.StringCell(show(value)), true
		},
	}
}

// pack makes the value of an array, a map or a struct.
func pack(cells ...record.Cell) record.Cell {
	var list []byte
	for _, c := range cells {
		list = record.AppendElement(list, c)
	}
	return record.BytesCell(list)
}

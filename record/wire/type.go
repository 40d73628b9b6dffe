package wire

import (
	"pgcdc/record"
)

// Kind is how a value is stored. The kinds are Kafka Connect's, and Document.
type Kind uint8

// The kinds. The value of an Array, a Struct or a Map is a list of cells. That of a Map has
// its keys, which are strings, and their values in turn.
const (
	Bool Kind = iota + 1
	Int16
	Int32
	Int64
	Float32
	Float64
	String
	Bytes
	Document
	Array
	Struct
	Map
)

var kindNames = []string{"", "boolean", "int16", "int32", "int64", "float", "double", "string", "bytes", "document", "array", "struct", "map"}

// String is Connect's name for the kind.
func (k Kind) String() string { return kindNames[k] }

// Integer reports whether the kind is one of the three integers.
func (k Kind) Integer() bool { return k >= Int16 && k <= Int64 }

// Type describes values to consumers.
type Type struct {
	Kind     Kind
	Optional bool
	// Name, Version, Doc and Parameters are those of Connect's schemas. The exact types have no version.
	Name       string
	Version    int
	Doc        string
	Parameters []Parameter
	Default    record.Cell
	// Logical is Avro's logical type. Precision and Scale are those of a decimal.
	Logical          string
	Precision, Scale int
	// Items is the type of an array's elements, or of a map's values.
	Items   *Type
	Members []Member

	// meaning tells apart the types of one kind that a reader must not confuse.
	meaning string
	// zero is the value that Debezium has for none, unless that is the kind's.
	zero record.Cell
}

// Parameter is a property of a type.
type Parameter struct{ Name, Value string }

// Member is a field of a struct.
type Member struct {
	Name string
	Type
}

const debeziumPrefix = "io.debezium."

func debezium(kind Kind, name string, parameters ...Parameter) Type {
	return Type{Kind: kind, Name: debeziumPrefix + name, Version: 1, Parameters: parameters, meaning: name}
}

// asText says that a reader of any text can take the type's values.
func (t Type) asText() Type {
	t.meaning = ""
	return t
}

// OrNull is the type with null among its values.
func (t Type) OrNull() Type {
	t.Optional = true
	return t
}

func structOf(name, doc string, members ...Member) Type {
	t := debezium(Struct, name)
	t.Doc, t.Members = doc, members
	return t
}

var mapKey = &Type{Kind: String}

// Part is the type of the cell at a position in the value of an Array, a Struct or a Map.
func (t *Type) Part(i int) *Type {
	switch {
	case t.Kind == Struct:
		return &t.Members[i].Type
	case t.Kind == Map && i%2 == 0:
		return mapKey
	}
	return t.Items
}

// Signature is the same for two types if a reader of either can take the other's values.
func (t *Type) Signature() string {
	if t.Kind == Array {
		return t.Items.Signature() + "[]"
	}
	return t.Kind.String() + " " + t.meaning
}

// Widens reports whether Avro promotes the plain numbers of one type to those of another.
func (t *Type) Widens(to *Type) bool {
	if t.Kind == Array && to.Kind == Array {
		return t.Items.Widens(to.Items)
	}
	return t.meaning == "" && to.meaning == "" && Int16 <= t.Kind && t.Kind < to.Kind && to.Kind <= Float64
}

// Zero is what Debezium puts where a value is required and not known.
func (t *Type) Zero() record.Cell {
	switch {
	case t.zero.Sent():
		return t.zero
	case t.Kind <= Float64:
		return record.IntCell(0)
	}
	var cells []record.Cell
	for _, m := range t.Members {
		if m.Optional {
			cells = append(cells, record.NullCell())
		} else {
			cells = append(cells, m.Zero())
		}
	}
	return pack(cells...)
}

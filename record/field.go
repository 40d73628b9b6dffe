package record

import (
	"fmt"
	"slices"
)

// Type is how a value is stored.
type Type uint8

// The seven types.
const (
	String Type = iota + 1
	Int64
	Float64
	Bool
	Timestamp // microseconds since 1970-01-01
	Bytes
	JSON
)

var typeNames = []string{"", "string", "int64", "float64", "bool", "timestamp", "bytes", "json"}

func (t Type) String() string { return nameOf(typeNames, t) }

// MarshalText gives the type's name.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads a type's name.
func (t *Type) UnmarshalText(text []byte) error { return parseName(typeNames, "type", text, t) }

// Refinement keeps the meaning that a [Type] alone would lose.
type Refinement uint8

// The refinements, each of one type.
const (
	Plain   Refinement = iota
	Decimal            // String: plain digits with Field.Scale decimals
	UUID               // String
	Local              // Timestamp: a wall-clock time with no zone
	Date               // Int64: days since 1970-01-01
	Time               // Int64: microseconds since midnight
)

// MaxDecimalDigits is the precision of every Decimal field.
const MaxDecimalDigits = 38

var (
	refinementNames = []string{"", "decimal", "uuid", "local", "date", "time"}
	refinedType     = map[Refinement]Type{Decimal: String, UUID: String, Local: Timestamp, Date: Int64, Time: Int64}
)

func (r Refinement) String() string { return nameOf(refinementNames, r) }

// MarshalText gives the refinement's name.
func (r Refinement) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText reads a refinement's name.
func (r *Refinement) UnmarshalText(text []byte) error {
	return parseName(refinementNames, "refinement", text, r)
}

// Field describes one position of a row.
type Field struct {
	Name       string     `json:"name"`
	Type       Type       `json:"type"`
	Nullable   bool       `json:"nullable"`
	Refinement Refinement `json:"refinement,omitempty"`
	Scale      int        `json:"scale,omitempty"`
	// Array makes the value a list of nullable elements of the type above.
	Array bool `json:"array,omitempty"`
}

// Element describes the elements of an array field.
func (f Field) Element() Field {
	f.Array, f.Nullable = false, true
	return f
}

// SameType reports whether two fields hold the same values, NULL aside.
func (f Field) SameType(other Field) bool {
	f.Name, f.Nullable = other.Name, other.Nullable
	return f == other
}

// ReadsAs reports whether the field's values are also values of another's. Beside
// fields of the same type, that holds for plain text and JSON, which are both strings.
func (f Field) ReadsAs(other Field) bool {
	isText := func(f Field) bool { return (f.Type == String || f.Type == JSON) && f.Refinement == Plain }
	return f.SameType(other) || isText(f) && isText(other) && f.Array == other.Array
}

// TypeName is the field's type for people, such as "decimal(38,2)" or "date[]".
func (f Field) TypeName() string {
	switch {
	case f.Array:
		return f.Element().TypeName() + "[]"
	case f.Refinement == Decimal:
		return fmt.Sprintf("decimal(%d,%d)", MaxDecimalDigits, f.Scale)
	case f.Refinement == Local:
		return "local timestamp"
	case f.Refinement != Plain:
		return f.Refinement.String()
	}
	return f.Type.String()
}

func (f Field) check() error {
	switch {
	case f.Type < String || f.Type > JSON:
		return fmt.Errorf("field %q has no valid type", f.Name)
	case f.Refinement != Plain && refinedType[f.Refinement] != f.Type:
		return fmt.Errorf("field %q: %s does not refine %s", f.Name, f.Refinement, f.Type)
	case f.Scale < 0 || f.Scale > MaxDecimalDigits || f.Scale > 0 && f.Refinement != Decimal:
		return fmt.Errorf("field %q cannot have scale %d", f.Name, f.Scale)
	}
	return nil
}

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return fmt.Sprintf("invalid(%d)", uint8(value))
	}
	return names[value]
}

func parseName[T ~uint8](names []string, what string, text []byte, into *T) error {
	i := slices.Index(names, string(text))
	if i < 0 {
		return fmt.Errorf("unknown %s %q; use one of %v", what, text, names[1:])
	}
	*into = T(i)
	return nil
}

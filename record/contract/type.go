package contract

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"pgcdc/record"
)

// Type is what a field may hold.
type Type string

// The seven types of a record, and three more for documents.
const (
	String    Type = "string"
	Int64     Type = "int64"
	Float64   Type = "float64"
	Bool      Type = "bool"
	Timestamp Type = "timestamp"
	Bytes     Type = "bytes"
	JSON      Type = "json"
	Array     Type = "array"
	Map       Type = "map"
	Any       Type = "any"
)

var (
	types   = []Type{String, Int64, Float64, Bool, Timestamp, Bytes, JSON, Array, Map, Any}
	scalars = map[Type]record.Type{
		String: record.String, Int64: record.Int64, Float64: record.Float64,
		Bool: record.Bool, Timestamp: record.Timestamp, Bytes: record.Bytes,
	}
)

// UnmarshalText reads a type's name in any letter case.
func (t *Type) UnmarshalText(text []byte) error {
	parsed := Type(strings.ToLower(strings.TrimSpace(string(text))))
	if !slices.Contains(types, parsed) {
		return fmt.Errorf("unknown type %q; use one of %v", text, types)
	}
	*t = parsed
	return nil
}

// Field is the nullable field that holds values of the type. Array, Map and Any
// are held as JSON.
func (t Type) Field(name string) record.Field {
	stored, ok := scalars[t]
	if !ok {
		stored = record.JSON
	}
	return record.Field{Name: name, Type: stored, Nullable: true}
}

// TypeOf is the type that every value of a record's field fits.
func TypeOf(f record.Field) Type {
	switch {
	case f.Array:
		return Array
	case f.Refinement == record.Date:
		return Timestamp
	}
	return Type(f.Type.String())
}

// Infer is the type of a Go value, or of the value that it points to. A
// [json.Number] is an Int64 if it is a whole number that fits one. Nil, and
// whatever has no other type, is Any.
func Infer(value any) Type {
	value = indirect(value)
	switch v := value.(type) {
	case json.Number:
		if n, ok := numberOf(v); ok && n.fits(Int64) {
			return Int64
		}
		return Float64
	case json.RawMessage:
		return JSON
	case time.Time:
		return Timestamp
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt(), v.CanUint():
		return Int64
	case v.CanFloat():
		return Float64
	case v.Kind() == reflect.String:
		return String
	case v.Kind() == reflect.Bool:
		return Bool
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return Bytes
	case v.Kind() == reflect.Slice, v.Kind() == reflect.Array:
		return Array
	case v.Kind() == reflect.Map:
		return Map
	}
	return Any
}

// indirect follows one pointer, the usual way to make a Go value optional.
func indirect(value any) any {
	switch v := reflect.ValueOf(value); {
	case v.Kind() != reflect.Pointer:
		return value
	case v.IsNil():
		return nil
	default:
		return v.Elem().Interface()
	}
}

func (t Type) open() bool { return t == Any || t == "" }

func (t Type) numeric() bool { return t == Int64 || t == Float64 }

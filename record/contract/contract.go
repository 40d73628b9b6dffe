// Package contract states what rows must look like, and checks them.
//
// A [Contract] checks documents with [Contract.Validate], and the rows of a
// schema with [Contract.Bind]. Both report every problem at once, and neither
// quotes a value, so their findings are safe to log.
package contract

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"pgcdc/record"
)

// Contract declares fields by name. Equal contracts have equal JSON forms, also
// after any number of round trips.
type Contract struct {
	// Strict makes an undeclared field a problem.
	Strict bool             `yaml:"strict" json:"strict,omitempty"`
	Fields map[string]Field `yaml:"fields" json:"fields,omitempty"`
}

// Field is what a contract asks of one field.
type Field struct {
	// Type is [Any] if empty.
	Type Type `yaml:"type" json:"type,omitempty"`
	// Required means present and not null.
	Required bool `yaml:"required" json:"required,omitempty"`
	// Default stands in for an absent field, never for a null. Nil is no default.
	Default any `yaml:"default,omitempty" json:"default,omitempty"`
}

// storedField is a Field without its methods.
type storedField Field

// MarshalJSON writes the default in the form that it will have after being read back.
func (f Field) MarshalJSON() ([]byte, error) {
	raw, err := json.Marshal(f.Default)
	if err != nil {
		return nil, err
	}
	f.Default = nil
	if err := decode(raw, &f.Default); err != nil {
		return nil, err
	}
	return json.Marshal(storedField(f))
}

// UnmarshalJSON keeps the default's numbers as [json.Number], so none is rounded.
func (f *Field) UnmarshalJSON(data []byte) error { return decode(data, (*storedField)(f)) }

func decode(data []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// DefaultCell is the default as a cell of [Type.Field], or NULL if there is none.
func (f Field) DefaultCell() (record.Cell, error) {
	var raw bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	if encoder.Encode(f.Default) != nil {
		return record.Cell{}, fmt.Errorf("the default has no JSON form: it is a %T", f.Default)
	}
	cell, err := f.Type.Cell(raw.Bytes())
	if err != nil {
		return record.Cell{}, fmt.Errorf("the default does not fit: %w", err)
	}
	return cell, nil
}

// defaultValue is the default as the Go value of its type, whether it was
// written in Go, YAML or JSON.
func (f Field) defaultValue() (value any, err error) {
	cell, err := f.DefaultCell()
	if err != nil {
		return nil, err
	}
	if field := f.Type.Field(""); field.Type != record.JSON {
		return field.Value(cell), nil
	}
	err = decode(cell.Bytes(), &value)
	return value, err
}

// names orders the fields, so that problems always come in the same order.
func (c Contract) names() []string { return slices.Sorted(maps.Keys(c.Fields)) }

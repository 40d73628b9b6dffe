package record

import (
	"encoding/json"
	"fmt"
	"slices"
)

// Schema is an immutable, ordered list of fields with unique names. It is safe
// for concurrent use.
type Schema struct {
	fields []Field
	index  map[string]int
}

// NewSchema makes a schema of a copy of fields.
func NewSchema(fields []Field) (*Schema, error) {
	s := &Schema{fields: append([]Field{}, fields...), index: make(map[string]int, len(fields))}
	for i, f := range fields {
		if f.Name == "" {
			return nil, fmt.Errorf("field %d has no name", i)
		}
		if _, taken := s.index[f.Name]; taken {
			return nil, fmt.Errorf("two fields are named %q", f.Name)
		}
		if err := f.check(); err != nil {
			return nil, err
		}
		s.index[f.Name] = i
	}
	return s, nil
}

// Len is the number of fields.
func (s *Schema) Len() int { return len(s.fields) }

// Field returns the field at position i, which must be below Len.
func (s *Schema) Field(i int) Field { return s.fields[i] }

// Fields returns a copy of the fields.
func (s *Schema) Fields() []Field { return slices.Clone(s.fields) }

// IndexOf returns the position of the named field, or -1.
func (s *Schema) IndexOf(name string) int {
	if i, ok := s.index[name]; ok {
		return i
	}
	return -1
}

// Equal reports whether two schemas have the same fields in the same order.
func (s *Schema) Equal(other *Schema) bool { return slices.Equal(s.fields, other.fields) }

type schemaJSON struct {
	Fields []Field `json:"fields"`
}

// MarshalJSON gives {"fields": [...]}.
func (s *Schema) MarshalJSON() ([]byte, error) { return json.Marshal(schemaJSON{s.fields}) }

// UnmarshalJSON applies the checks of [NewSchema].
func (s *Schema) UnmarshalJSON(data []byte) error {
	var stored schemaJSON
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	parsed, err := NewSchema(stored.Fields)
	if err != nil {
		return err
	}
	*s = *parsed
	return nil
}

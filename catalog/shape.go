package catalog

import (
	"slices"

	"pgcdc/record"
)

// Column is a column of a table that the stream carries.
type Column struct {
	Name string `json:"name"`
	// Number is Postgres's attnum, which survives a rename. It is 0 where the
	// catalog had moved on before it could be read.
	Number     int16  `json:"number,omitempty"`
	Type       Type   `json:"type"`
	NotNull    bool   `json:"not_null,omitempty"`
	HasDefault bool   `json:"has_default,omitempty"`
	Collation  uint32 `json:"collation,omitempty"`

	// Stamp identifies the last change to the column's catalog row. It is 0 in a shape
	// that only the stream vouches for.
	Stamp uint32 `json:"stamp,omitempty"`
	// Former are the names that the column had before, and Maybe those that it
	// may have had. [History.Trace] fills them.
	Former []string `json:"former,omitempty"`
	Maybe  []string `json:"maybe,omitempty"`
	// Others are the columns that this may be, as [Interval.Doubt] finds them. Suspect
	// says that one of them is left out, and so this one is too.
	Others  []Column `json:"-"`
	Suspect bool     `json:"suspect,omitempty"`
}

// Names are the column's present and former names.
func (c Column) Names() []string { return append([]string{c.Name}, c.Former...) }

// Shape is a table's columns and key at one point in time.
type Shape struct {
	OID     uint32   `json:"oid"`
	Columns []Column `json:"columns"`
	// Key is in the order of its index. It is empty for a table without one.
	Key          []string `json:"key,omitempty"`
	FullIdentity bool     `json:"full_identity,omitempty"`
	// DeferrableKey allows two rows to share a key inside a transaction.
	DeferrableKey bool `json:"deferrable_key,omitempty"`
}

// Column finds a column by its present name.
func (s *Shape) Column(name string) (Column, bool) {
	return s.find(func(c Column) bool { return c.Name == name })
}

// Named returns the columns with the given names, which must exist.
func (s *Shape) Named(names []string) []Column {
	columns := make([]Column, len(names))
	for i, name := range names {
		columns[i], _ = s.Column(name)
	}
	return columns
}

// SameColumns reports whether one query reads both shapes alike.
func (s *Shape) SameColumns(other *Shape) bool {
	return slices.Equal(s.Key, other.Key) && slices.EqualFunc(s.Columns, other.Columns, func(a, b Column) bool {
		return a.Name == b.Name && a.Type.OID == b.Type.OID && a.Type.Modifier == b.Type.Modifier
	})
}

// Touched lists the columns that are not proven to be as they were, by the catalog's present stamps.
func (s *Shape) Touched(stamps map[int16]uint32) []Column {
	return slices.DeleteFunc(slices.Clone(s.Columns), func(c Column) bool { return c.Stamp != 0 && c.Stamp == stamps[c.Number] })
}

// Successor finds what became of a column of an earlier shape: by number where
// that can be compared, and otherwise by name.
func (s *Shape) Successor(earlier *Shape, c Column) (Column, bool) {
	if c.Number == 0 || s.OID != earlier.OID {
		return s.Column(c.Name)
	}
	return s.find(func(other Column) bool { return other.Number == c.Number })
}

func (s *Shape) find(match func(Column) bool) (Column, bool) {
	for i := range s.Columns {
		if match(s.Columns[i]) {
			return s.Columns[i], true
		}
	}
	return Column{}, false
}

// predecessors pairs the names of the shape's columns with what they were in
// an earlier one, and lists the earlier columns that are gone.
func (s *Shape) predecessors(earlier *Shape) (was map[string]Column, gone []Column) {
	was = make(map[string]Column, len(s.Columns))
	for _, old := range earlier.Columns {
		if c, ok := s.Successor(earlier, old); ok {
			was[c.Name] = old
		} else {
			gone = append(gone, old)
		}
	}
	return was, gone
}

// SchemaOf maps columns to fields, of which only the key's are not nullable.
func SchemaOf(columns []Column, key []string) (*record.Schema, error) {
	fields := make([]record.Field, len(columns))
	for i, c := range columns {
		fields[i] = c.Type.Field(c.Name)
		fields[i].Nullable = !slices.Contains(key, c.Name)
	}
	return record.NewSchema(fields)
}

package catalog

import (
	"encoding/json"
	"math"
	"slices"
	"sort"
	"strconv"
	"time"

	"pgcdc/record"
	"pgcdc/record/wire"
)

// Version is a table's shape from one position on, and how it is published.
type Version struct {
	Table    record.Table    `json:"table"`
	Number   int             `json:"version"`
	Position record.Position `json:"position"`
	Time     time.Time       `json:"time"`
	Shape    Shape           `json:"shape"`

	// Mapping is the settings that turn the shape into Schema.
	Mapping json.RawMessage `json:"mapping"`
	Schema  *record.Schema  `json:"schema"`
	Key     []KeyField      `json:"key,omitempty"`
	// Retained are the old names under which renamed columns are published too. Accepted
	// says that nobody reads those any more, so that the next version leaves them out.
	Retained []KeyField `json:"retained,omitempty"`
	Accepted bool       `json:"accepted,omitempty"`
	// Aliases are the earlier names of fields that were renamed without being retained.
	Aliases map[string][]string `json:"aliases,omitempty"`
	Flat    bool                `json:"flat,omitempty"`
	// Micros publishes instants as numbers instead of strings.
	Micros bool `json:"micros,omitempty"`
	// Style has the rest of what decides the records' bytes.
	Style wire.Style `json:"style,omitzero"`
	// Violations are the ways in which Schema itself breaks the table's contract.
	Violations []string `json:"violations,omitempty"`

	Topic string `json:"topic"`
	// LiveTopic is the one that a replay's topic stands for, and whose name its records have.
	LiveTopic  string `json:"live_topic,omitempty"`
	Generation int    `json:"generation"`
	KeyID      int32  `json:"key_id,omitempty"`
	ValueID    int32  `json:"value_id"`
}

// KeyField is a field that keeps its name when its column is renamed. Those of a topic's
// key always do, because the key's bytes must not change.
type KeyField struct {
	Field  string `json:"field"`
	Column string `json:"column"`
}

// KeyFields are the names in Schema of the key's fields.
func (v *Version) KeyFields() []string {
	var names []string
	for _, k := range v.Key {
		names = append(names, k.Field)
	}
	return names
}

// Published gives the field at a position of Schema as consumers get it.
func (v *Version) Published(i int) *wire.Field {
	f, _ := wire.NewField(v.Schema.Field(i), v.Style.FormOf(v.Schema, i, v.Micros)) // a later release's form is refused with its state
	return &f
}

// Registered reports whether the version has schemas in a registry, which only Avro needs.
func (v *Version) Registered() bool { return v.Style.Encoding == wire.Avro && !v.IsOutbox() }

// IsOutbox reports whether its inserts are published as events. Its Topic is then only the template of their topics.
func (v *Version) IsOutbox() bool { return v.Style.Outbox != nil }

// IsOn reports whether the version's topic has a name, or is a later generation of one that had.
func (v *Version) IsOn(topic string) bool {
	return !v.IsOutbox() && (v.Topic == topic || v.Topic == topic+".v"+strconv.Itoa(v.Generation))
}

// Styled reports whether the first release would publish the version in another way.
func (v *Version) Styled() bool {
	var settings struct{ Output, Mask, Patterns json.RawMessage }
	_ = json.Unmarshal(v.Mapping, &settings) // whoever uses them reports a mistake
	return settings.Output != nil || settings.Mask != nil || settings.Patterns != nil
}

// History is a table's versions, oldest first and numbered from 1.
type History []*Version

// Latest is the newest version, or nil.
func (h History) Latest() *Version { return h.Number(len(h)) }

// Number is the version with that number, or nil.
func (h History) Number(n int) *Version {
	if n < 1 || n > len(h) {
		return nil
	}
	return h[n-1]
}

// At is the version in force at a position, or nil before the first.
func (h History) At(p record.Position) *Version {
	return h.Number(sort.Search(len(h), func(i int) bool { return p.Before(h[i].Position) }))
}

// After is the version in force once the transaction at an LSN has committed, or nil.
func (h History) After(lsn record.LSN) *Version {
	return h.At(record.Position{Commit: lsn, Ordinal: math.MaxInt64})
}

// OnTopic is the versions that share the latest one's topic.
func (h History) OnTopic() History {
	return h[sort.Search(len(h), func(i int) bool { return h[i].Generation == h.Latest().Generation }):]
}

// On is the versions on a topic.
func (h History) On(topic string) History {
	return slices.DeleteFunc(slices.Clone(h), func(v *Version) bool { return v.Topic != topic })
}

// Confirmed is the last shape of a relation that the catalog vouched for, or else its
// last shape. It is empty if the relation has no version.
func (h History) Confirmed(oid uint32) (shape Shape) {
	for _, v := range slices.Backward(h) {
		if v.Shape.OID != oid {
			continue
		}
		if slices.ContainsFunc(v.Shape.Columns, func(c Column) bool { return c.Stamp != 0 }) {
			return v.Shape
		}
		if shape.OID == 0 {
			shape = v.Shape
		}
	}
	return shape
}

// Trace returns the shape with the names that each column has had, or may have.
func (h History) Trace(s Shape) Shape {
	s.Columns = slices.Clone(s.Columns)
	if len(h) == 0 {
		return s
	}
	was, gone := s.predecessors(&h.Latest().Shape)
	var vanished []string
	for _, old := range gone {
		vanished = append(append(vanished, old.Names()...), old.Maybe...)
	}
	numbered, numberedNames := h.numbered(s.OID)
	for i := range s.Columns {
		c := &s.Columns[i]
		old, known := numbered[c.Number]
		if !known {
			old, known = was[c.Name]
		}
		c.Former, c.Maybe = nil, vanished
		if known {
			c.Former, c.Maybe = old.Names(), old.Maybe
		}
		c.Former = without(c.Former, func(name string) bool { return name == c.Name })
		// A column with a number of its own is not one that had another.
		c.Maybe = without(c.Maybe, func(name string) bool { return c.Number != 0 && numberedNames[name] })
	}
	return s
}

// numbered finds the latest column with each number in one relation's versions, and
// every name that such a column has had.
func (h History) numbered(oid uint32) (columns map[int16]Column, names map[string]bool) {
	columns, names = map[int16]Column{}, map[string]bool{}
	for _, v := range h {
		for _, c := range v.Shape.Columns {
			if v.Shape.OID == oid && c.Number != 0 {
				columns[c.Number], names[c.Name] = c, true
			}
		}
	}
	return columns, names
}

func without(names []string, drop func(string) bool) []string {
	var kept []string
	for _, name := range names {
		if !drop(name) && !slices.Contains(kept, name) {
			kept = append(kept, name)
		}
	}
	return kept
}

package catalog

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pgcdc/record/wire"
)

// Class is what a change means for a topic's consumers.
type Class string

// The classes, from mildest to worst.
const (
	Unchanged  Class = "unchanged"
	Absorbed   Class = "absorbed"   // same wire schema
	Compatible Class = "compatible" // another wire schema, on the same topic
	Breaking   Class = "breaking"
)

var classOrder = []Class{Unchanged, Absorbed, Compatible, Breaking}

// Compatibility says who can read whose records across a change.
type Compatibility string

// The kinds of compatibility, named as schema registries name them.
const (
	Full     Compatibility = "full"
	Backward Compatibility = "backward" // the new schema reads old records
	Forward  Compatibility = "forward"  // the old schema reads new records
	None     Compatibility = "none"
)

// Edit is one part of a [Difference].
type Edit struct {
	Column string `json:"column,omitempty"`
	Change string `json:"change"`
	Class  Class  `json:"class"`
}

func (e Edit) String() string { return strings.TrimPrefix(e.Column+": "+e.Change, ": ") }

// Difference is what separates two versions of a table.
type Difference struct {
	Class         Class         `json:"class"`
	Compatibility Compatibility `json:"compatibility"`
	// KeyChanged says that keys have other bytes or another place, so that the two versions cannot share a topic.
	KeyChanged bool   `json:"key_changed,omitempty"`
	Edits      []Edit `json:"edits"`
}

func (d Difference) String() string {
	parts := make([]string, len(d.Edits))
	for i, e := range d.Edits {
		parts[i] = e.String()
	}
	return strings.Join(parts, "; ")
}

// Classify compares a version with the last of the earlier ones. The others
// matter because their records are still on the topic: a field that comes back
// with another type breaks their readers.
func Classify(earlier History, to *Version) Difference {
	d := Difference{Class: Unchanged, Compatibility: Full, Edits: []Edit{}}
	if len(earlier) == 0 {
		return d
	}
	from := earlier[len(earlier)-1]
	d.compareColumns(from, to)
	if from.Style.Encoding == to.Style.Encoding {
		d.compareFields(earlier, to)
	}
	d.compareKeys(from, to)
	d.compareStyles(&from.Style, &to.Style)
	d.compareSettings(from, to)
	return d
}

// Refuse makes the difference a breaking one, for a reason outside the versions.
func (d *Difference) Refuse(reason string) { d.add(Breaking, "", "%s", reason) }

// Absorb makes it one that no consumer notices.
func (d *Difference) Absorb() {
	for i := range d.Edits {
		d.Edits[i].Class, d.Class = Absorbed, Absorbed
	}
	d.Compatibility, d.KeyChanged = Full, false
}

// Move makes it one that calls for another topic.
func (d *Difference) Move(format string, args ...any) {
	d.add(Breaking, "", format, args...)
	d.KeyChanged = true
}

func (d *Difference) add(class Class, column, format string, args ...any) {
	d.Edits = append(d.Edits, Edit{column, fmt.Sprintf(format, args...), class})
	if slices.Index(classOrder, class) > slices.Index(classOrder, d.Class) {
		d.Class = class
	}
}

func (d *Difference) breaks(left Compatibility, column, format string, args ...any) {
	d.add(Breaking, column, format, args...)
	if d.Compatibility != Full && d.Compatibility != left {
		left = None
	}
	d.Compatibility = left
}

func (d *Difference) compareColumns(from, to *Version) {
	// Consumers notice only the columns that are published.
	classIn := func(v *Version, name string) Class {
		if v.Schema.IndexOf(name) < 0 {
			return Absorbed
		}
		return Compatible
	}
	was, gone := to.Shape.predecessors(&from.Shape)
	for _, old := range gone {
		d.add(classIn(from, old.Name), old.Name, "dropped")
	}
	for _, c := range to.Shape.Columns {
		old, existed := was[c.Name]
		if !existed {
			d.add(classIn(to, c.Name), c.Name, "added as %s", c.Type.Name)
			continue
		}
		if old.Name != c.Name {
			d.add(classIn(to, c.Name), c.Name, "renamed from %s", old.Name)
		}
		switch {
		case old.Type.OID != c.Type.OID || old.Type.Modifier != c.Type.Modifier:
			d.add(Absorbed, c.Name, "type %s to %s", old.Type.Name, c.Type.Name)
		case !maps.Equal(old.Type.Labels, c.Type.Labels) || old.Type.Members != c.Type.Members || old.Type.MoneyShift != c.Type.MoneyShift:
			d.add(Absorbed, c.Name, "type %s was altered", c.Type.Name)
		}
		if old.NotNull != c.NotNull {
			d.add(Absorbed, c.Name, "NOT NULL %s", choose(c.NotNull, "set", "dropped"))
		}
	}
}

// compareFields goes by the types that consumers get. So integer to bigint is breaking under
// Debezium's types, and another scale is not for decimals that are strings.
func (d *Difference) compareFields(earlier History, to *Version) {
	for i, f := range to.Schema.Fields() {
		old, now := earlier.lastField(append([]string{f.Name}, to.Aliases[f.Name]...)), to.Published(i)
		if old == nil {
			continue
		}
		if old.Signature() != now.Signature() || !f.Nullable && !old.SameBytes(now) {
			d.breaks(promotion(&old.Type, &now.Type), f.Name, "published as %s, was %s", now, old)
		}
	}
}

// lastField finds the newest published field with one of the names, or nil.
func (h History) lastField(names []string) *wire.Field {
	for _, name := range names {
		for _, v := range slices.Backward(h) {
			if i := v.Schema.IndexOf(name); i >= 0 {
				return v.Published(i)
			}
		}
	}
	return nil
}

// promotion knows only those of plain numbers. Registries also
// accept another decimal scale, but readers then misplace the point.
func promotion(from, to *wire.Type) Compatibility {
	switch {
	case from.Widens(to):
		return Backward
	case to.Widens(from):
		return Forward
	}
	return None
}

func (d *Difference) compareStyles(from, to *wire.Style) {
	if from.Encoding != to.Encoding {
		d.breaks(None, "", "encoding %s to %s", cmp.Or(from.Encoding, "avro"), cmp.Or(to.Encoding, "avro"))
		d.KeyChanged = true
	}
	if !slices.Equal(from.PartitionBy, to.PartitionBy) {
		d.Move("partitioned by (%s), was (%s)", cmp.Or(strings.Join(to.PartitionBy, ", "), "its key"), cmp.Or(strings.Join(from.PartitionBy, ", "), "its key"))
	}
	if from.RewritesDeletes != to.RewritesDeletes {
		d.breaks(None, "", "a delete is %s", choose(to.RewritesDeletes, "a row with __deleted", "only a tombstone"))
	}
	if !slices.Equal(from.Added, to.Added) {
		d.add(Compatible, "", "other fields are added to its rows")
	}
}

func (d *Difference) compareKeys(from, to *Version) {
	_, kept := from.KeyFor(&to.Shape)
	d.KeyChanged = !kept || !slices.Equal(from.KeyFields(), to.KeyFields())
	if d.KeyChanged {
		d.breaks(None, "", "key (%s) to (%s)", strings.Join(from.Shape.Key, ", "), strings.Join(to.Shape.Key, ", "))
		return
	}
	for _, name := range to.KeyFields() {
		if slices.ContainsFunc(d.Edits, func(e Edit) bool { return e.Column == name && e.Class == Breaking }) {
			d.KeyChanged = true
		}
	}
}

func (d *Difference) compareSettings(from, to *Version) {
	if from.Shape.OID != to.Shape.OID {
		d.add(Absorbed, "", "another table took the name")
	}
	if from.Shape.FullIdentity != to.Shape.FullIdentity {
		d.add(Absorbed, "", "REPLICA IDENTITY FULL %s", choose(to.Shape.FullIdentity, "set", "dropped"))
	}
	if from.Flat != to.Flat {
		d.breaks(None, "", "format %s", choose(to.Flat, "envelope to flat", "flat to envelope"))
	}
	if !bytes.Equal(from.Mapping, to.Mapping) {
		d.add(Absorbed, "", "the table's settings changed")
	}
	for _, violation := range to.Violations {
		if !slices.Contains(from.Violations, violation) {
			d.add(Breaking, "", "contract: %s", violation)
		}
	}
	sameWire := from.Schema.Equal(to.Schema) && maps.EqualFunc(from.Aliases, to.Aliases, slices.Equal)
	if !sameWire && (d.Class == Unchanged || d.Class == Absorbed) {
		d.add(Compatible, "", "the published fields changed")
	}
	if d.Class == Unchanged && !slices.Equal(from.Style.Forms, to.Style.Forms) {
		d.add(Absorbed, "", "more is known of its types")
	}
	// Where a column had no number, the same fields can come from other columns with no edit above.
	sameName := func(a, b Column) bool { return a.Name == b.Name }
	if d.Class == Unchanged && (!slices.EqualFunc(from.Shape.Columns, to.Shape.Columns, sameName) || !slices.Equal(from.Retained, to.Retained)) {
		d.add(Absorbed, "", "the fields come from other columns")
	}
}

// KeyFor carries the version's key over to a later shape. It reports false if
// that shape has another key.
func (v *Version) KeyFor(s *Shape) ([]KeyField, bool) {
	if len(v.Key) != len(s.Key) {
		return nil, false
	}
	key := slices.Clone(v.Key)
	for i, k := range v.Key {
		old, _ := v.Shape.Column(k.Column)
		c, ok := s.Successor(&v.Shape, old)
		if !ok {
			// A key column that the stream could not identify was most likely renamed.
			c, _ = s.Column(s.Key[i])
			ok = c.Number == 0 || c.Name == k.Column
		}
		_, taken := s.Column(k.Field)
		if !ok || !slices.Contains(s.Key, c.Name) || taken && c.Name != k.Field {
			return nil, false
		}
		key[i].Column = c.Name
	}
	return key, true
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

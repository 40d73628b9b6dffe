package mapping

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/record"
	"pgcdc/record/contract"
)

// Plan works out the version that would follow a history if the table had that
// shape and these settings, and how it differs. The version stays on the present
// topic and has no position or schema ids yet. Its error is a [catalog.Problem].
func (s Settings) Plan(table record.Table, h catalog.History, shape catalog.Shape) (*catalog.Version, catalog.Difference, error) {
	v, err := s.draft(table, h, shape, h.OnTopic())
	if err != nil {
		return nil, catalog.Difference{}, err
	}
	return v, catalog.Classify(h.OnTopic(), v), nil
}

// PlanAfresh is Plan for a new topic, which keeps no earlier field names or aliases.
func (s Settings) PlanAfresh(table record.Table, h catalog.History, shape catalog.Shape) (*catalog.Version, error) {
	return s.draft(table, h, shape, nil)
}

func (s Settings) draft(table record.Table, h catalog.History, shape catalog.Shape, onTopic catalog.History) (*catalog.Version, error) {
	if len(h) == 0 {
		if err := s.CheckNames(table, h, &shape); err != nil {
			return nil, err
		}
	}
	v := &catalog.Version{
		Table: table, Number: len(h) + 1, Shape: h.Trace(shape), Mapping: s.stored(), Micros: s.Micros,
		// A bare row cannot say that it was deleted unless it has a key.
		Flat: s.Format == config.FormatFlat && len(shape.Key) > 0,
	}
	for i := range v.Shape.Columns {
		c := &v.Shape.Columns[i]
		c.Suspect, c.Others = s.byName(&v.Shape, *c) != LeftOut && s.suspects(&v.Shape, *c), nil
	}
	for _, name := range shape.Key {
		v.Key = append(v.Key, catalog.KeyField{Field: name, Column: name})
	}
	var previous *catalog.Version
	if len(onTopic) > 0 {
		previous = onTopic[len(onTopic)-1]
		v.Topic, v.Generation = previous.Topic, previous.Generation
		if key, kept := previous.KeyFor(&v.Shape); kept {
			v.Key = key
		}
	}
	v.Retained = s.retained(onTopic, v)
	m, err := s.compile(v)
	if err != nil {
		return nil, err
	}
	v.Schema, v.Violations, v.Aliases = m.schema, m.violations, aliases(previous, m.schema)
	if v.Style, err = s.style(m, previous); err != nil {
		return nil, err
	}
	if len(v.Violations) > 0 && (len(h) == 0 || !s.Made(h.Latest()) && !slices.Equal(v.Violations, h.Latest().Violations)) {
		return nil, misconfigured(table, "its contract cannot hold: "+strings.Join(v.Violations, "; "), "correct the contract; pgcdc schema infer prints one that fits")
	}
	return v, nil
}

// retained lists the former names of published columns that consumers may still read.
func (s Settings) retained(onTopic catalog.History, v *catalog.Version) (fields []catalog.KeyField) {
	taken := v.KeyFields()
	for _, c := range v.Shape.Columns {
		taken = append(taken, c.Name)
	}
	for _, c := range v.Shape.Columns {
		for _, name := range c.Former {
			if !slices.Contains(taken, name) && !s.derives(name) && s.Exposure(&v.Shape, c) != LeftOut && stillRead(onTopic, name, c) {
				fields, taken = append(fields, catalog.KeyField{Field: name, Column: c.Name}), append(taken, name)
			}
		}
	}
	return fields
}

// stillRead reports whether a column was the last to be published under a name, and
// that name has not been given up since.
func stillRead(onTopic catalog.History, name string, c catalog.Column) bool {
	for _, v := range slices.Backward(onTopic) {
		if old, had := v.Shape.Column(name); had {
			return v.Schema.IndexOf(name) >= 0 && (old.Number == c.Number || old.Number == 0)
		}
		if v.Accepted || slices.Contains(slices.Concat(slices.Collect(maps.Values(v.Aliases))...), name) {
			return false
		}
	}
	return false
}

// aliases carries on those of the version before. A retained name never becomes one,
// since Avro's readers fail on a record that has both a field and its alias.
func aliases(previous *catalog.Version, schema *record.Schema) (all map[string][]string) {
	if previous == nil {
		return nil
	}
	for field, names := range previous.Aliases {
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return schema.IndexOf(name) >= 0 })
		if schema.IndexOf(field) < 0 || len(names) == 0 {
			continue
		}
		if all == nil {
			all = map[string][]string{}
		}
		all[field] = names
	}
	return all
}

// Outdates reports whether records published under one version would differ
// under the next for a reason that the table's fingerprint does not show.
func Outdates(from, to *catalog.Version) bool {
	was, _ := Stored(from) // a version in use has been compiled from them
	now, _ := Stored(to)
	for _, old := range from.Shape.Columns {
		c, kept := to.Shape.Successor(&from.Shape, old)
		if kept && (from.Schema.IndexOf(old.Name) < 0 && to.Schema.IndexOf(c.Name) >= 0 || now.Exposure(&to.Shape, c).masked() && now.Exposure(&to.Shape, c) != was.Exposure(&from.Shape, old)) {
			return true
		}
	}
	for _, f := range to.Schema.Fields() {
		// Readers may take both types, but a row on the topic must have its table's.
		if i := from.Schema.IndexOf(f.Name); i >= 0 && !from.Schema.Field(i).ReadsAs(f) {
			return true
		}
	}
	return !bytes.Equal(was.content(from), now.content(to))
}

// content gives those of a version's settings that affect what its records hold.
// Of a contract, only the defaults do.
func (s Settings) content(v *catalog.Version) []byte {
	s.Output = Output{}
	s.Micros = s.Micros && slices.ContainsFunc(v.Schema.Fields(), func(f record.Field) bool {
		return f.Type == record.Timestamp && f.Refinement == record.Plain
	})
	defaults := &config.Contract{Contract: contract.Contract{Fields: map[string]contract.Field{}}}
	if s.Contract != nil {
		for name, f := range s.Contract.Fields {
			if f.Default != nil {
				defaults.Fields[name] = f
			}
		}
	}
	s.Contract = defaults
	return s.stored()
}

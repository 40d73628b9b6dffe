package mapping

import (
	"bytes"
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
	m, err := s.compile(v)
	if err != nil {
		return nil, err
	}
	v.Schema, v.Violations, v.Aliases = m.schema, m.violations, aliases(onTopic, v, m.schema)
	if len(v.Violations) > 0 && (len(h) == 0 || !s.Made(h.Latest()) && !slices.Equal(v.Violations, h.Latest().Violations)) {
		return nil, misconfigured(table, "its contract cannot hold: "+strings.Join(v.Violations, "; "), "correct the contract; pgcdc schema infer prints one that fits")
	}
	return v, nil
}

// aliases lists the names under which each field has been on the topic, unless
// another field has taken them.
func aliases(onTopic catalog.History, v *catalog.Version, schema *record.Schema) (all map[string][]string) {
	for _, c := range v.Shape.Columns {
		for _, name := range c.Former {
			published := slices.ContainsFunc(onTopic, func(old *catalog.Version) bool { return old.Schema.IndexOf(name) >= 0 })
			if published && schema.IndexOf(name) < 0 && schema.IndexOf(c.Name) >= 0 {
				if all == nil {
					all = map[string][]string{}
				}
				all[c.Name] = append(all[c.Name], name)
			}
		}
	}
	return all
}

// Outdates reports whether records published under one version would differ
// under the next for a reason that the table's fingerprint does not show.
func Outdates(from, to *catalog.Version) bool {
	for _, old := range from.Shape.Columns {
		c, kept := to.Shape.Successor(&from.Shape, old)
		if kept && from.Schema.IndexOf(old.Name) < 0 && to.Schema.IndexOf(c.Name) >= 0 {
			return true
		}
	}
	return !bytes.Equal(contentSettings(from), contentSettings(to))
}

// contentSettings gives those of a version's settings that affect what its records hold.
// Of a contract, only the defaults do.
func contentSettings(v *catalog.Version) []byte {
	s, _ := Stored(v) // a version in use has been compiled from them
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

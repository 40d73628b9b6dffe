package mapping

import (
	"fmt"
	"slices"

	"pgcdc/catalog"
	"pgcdc/record/fault"
)

// Withheld lists the positions of the fields of a version that these settings would leave
// out, or mask more. The version may have been made under other settings. It fails if such a field is
// part of the key.
func (s Settings) Withheld(h catalog.History, v *catalog.Version) (fields []int, err error) {
	m, err := Compile(v)
	if err != nil {
		return nil, err
	}
	for i, o := range m.outputs {
		if o.source < 0 {
			continue
		}
		c := withLaterNames(m.Target.Columns()[o.source], h[v.Number:])
		if now := s.Exposure(&v.Shape, c); now == Plain || o.extract == nil && now >= o.exposure || o.extract != nil && s.derives(o.extract.name) {
			continue
		}
		if slices.Contains(m.Key, o.source) {
			return nil, fault.Advise(fmt.Errorf("column %s of %s is left out or masked now, but was part of the key in version %d", c.Name, v.Table, v.Number),
				"choose a later position, or name only other tables")
		}
		fields = append(fields, i)
	}
	return fields, nil
}

func (s Settings) derives(name string) bool {
	return slices.ContainsFunc(s.derived(), func(d derivedField) bool { return d.name == name })
}

// withLaterNames adds the names that a column was given later, so that settings which
// use its present name also find it in an old version.
func withLaterNames(c catalog.Column, later catalog.History) catalog.Column {
	c.Former, c.Maybe = slices.Clone(c.Former), slices.Clone(c.Maybe)
	for _, v := range later {
		for _, other := range v.Shape.Columns {
			if slices.Contains(other.Former, c.Name) {
				c.Former = append(c.Former, other.Name)
			} else if slices.Contains(other.Maybe, c.Name) {
				c.Maybe = append(c.Maybe, other.Name)
			}
		}
	}
	return c
}

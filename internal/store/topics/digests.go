package topics

import (
	"slices"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/emit/codec"
	"pgcdc/emit/kafka"
)

// Digests hashes the rows on one topic, of any of its versions.
type Digests struct {
	latest *codec.Format
	byTag  map[int]*codec.Digester
	// Ignored are the fields of columns that are gone, or have other names. A row need not be
	// sent again to be rid of those. It is sent again to be rid of one that is now left out.
	Ignored []string
}

// NewDigests takes the versions on a topic.
func NewDigests(versions catalog.History) (*Digests, error) {
	d, latest := &Digests{byTag: map[int]*codec.Digester{}}, versions.Latest()
	ignored := map[string]bool{}
	for _, v := range versions {
		for _, c := range v.Shape.Columns {
			_, present := latest.Shape.Column(c.Name)
			if !present && !ignored[c.Name] && v.Schema.IndexOf(c.Name) >= 0 && latest.Schema.IndexOf(c.Name) < 0 {
				ignored[c.Name], d.Ignored = true, append(d.Ignored, c.Name)
			}
		}
	}
	slices.Sort(d.Ignored)
	for _, v := range versions {
		f, err := Format(v)
		if err != nil {
			return nil, err
		}
		d.latest, d.byTag[f.Tag()] = f, f.Digester(func(name string) bool { return ignored[name] })
	}
	return d, nil
}

// Of hashes a record's row, and reports false if it has none. A value that no version
// wrote gets a digest that no row has.
func (d *Digests) Of(r kafka.Record) (sum uint64, hasRow bool) {
	const unknown = 0
	if r.Value == nil {
		return 0, false
	}
	digester := d.byTag[emit.TagOf(d.latest, r)]
	if digester == nil {
		return unknown, true
	}
	sum, hasRow, err := emit.Digest(digester, r)
	if err != nil {
		return unknown, true
	}
	return sum, hasRow
}

package config

import (
	"cmp"
	"maps"
	"slices"

	"pgcdc/record"
)

// Selects reports whether the table is to be published: it is in tables or is
// polled, and is neither excluded nor in one of Postgres's own schemas.
func (c *Config) Selects(t record.Table) bool {
	return c.selects(t, func(p Pattern) bool { return p.Match(t) })
}

// Names reports whether the table is selected by name, not only by a wildcard.
func (c *Config) Names(t record.Table) bool {
	return c.selects(t, func(p Pattern) bool { return p.Match(t) && p.Explicit() })
}

func (c *Config) selects(t record.Table, includes func(Pattern) bool) bool {
	if t.Schema == "pg_catalog" || t.Schema == "information_schema" {
		return false
	}
	return (slices.ContainsFunc(c.Tables, includes) || c.For(t).Poll != nil) &&
		!slices.ContainsFunc(c.Exclude, func(p Pattern) bool { return p.Match(t) })
}

// For gives a table's settings, with the pipeline's format unless it has its
// own. An entry that quotes the name wins over one that does not.
func (c *Config) For(t record.Table) Table {
	settings := c.entry(t)
	settings.Format = cmp.Or(settings.Format, c.Format)
	return settings
}

// entry tries the only four keys that can match, so its cost does not depend on
// the number of entries.
func (c *Config) entry(t record.Table) Table {
	if len(c.Table) == 0 {
		return Table{}
	}
	for _, quoteName := range []bool{true, false} {
		for _, quoteSchema := range []bool{true, false} {
			key := Pattern{part{t.Schema, quoteSchema}, part{t.Name, quoteName}}.folded().String()
			// A name may itself hold quotes or dots, and so look like another table's key.
			if settings, ok := c.Table[key]; ok {
				if p, err := ParsePattern(key); err == nil && p.Match(t) {
					return settings
				}
			}
		}
	}
	return Table{}
}

// TablePatterns gives the keys of Table, in order.
func (c *Config) TablePatterns() []Pattern {
	var patterns []Pattern
	for _, key := range slices.Sorted(maps.Keys(c.Table)) {
		if p, err := ParsePattern(key); err == nil {
			patterns = append(patterns, p)
		}
	}
	return patterns
}

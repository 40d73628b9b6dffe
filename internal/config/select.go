package config

import (
	"maps"
	"reflect"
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
	return (slices.ContainsFunc(c.Tables, includes) || c.entry(t).Poll != nil) &&
		!slices.ContainsFunc(c.Exclude, func(p Pattern) bool { return p.Match(t) })
}

// For gives a table's settings: the pipeline's, then those of each entry with a wildcard that
// matches, and last its own.
func (c *Config) For(t record.Table) Table {
	settings := Table{
		Projection: Projection{Format: c.Format}, Encoding: c.Encoding, Types: c.Types, Decimals: c.Decimals, Flat: c.Flat, Tombstones: &c.Tombstones,
		Topic: c.Topic, ReplicationFactor: c.ReplicationFactor, TopicConfig: c.TopicConfig, Recopy: c.Recopy, Snapshot: TableSnapshot{&c.Snapshot.Initial},
	}
	if len(c.Table) == 0 {
		return settings
	}
	for _, p := range c.wildcards {
		if p.Match(t) {
			overlay(reflect.ValueOf(&settings).Elem(), reflect.ValueOf(c.Table[p.String()]))
		}
	}
	own := c.entry(t)
	settings.lenient = slices.DeleteFunc(settings.NamedColumns(), func(name string) bool { return slices.Contains(own.NamedColumns(), name) })
	overlay(reflect.ValueOf(&settings).Elem(), reflect.ValueOf(own))
	if settings.Outbox != nil && settings.Snapshot.Initial == &c.Snapshot.Initial {
		settings.Snapshot.Initial = new(false) // old events are sent only if an entry asks for that
	}
	return settings
}

// overlay sets the keys that an entry has. Those tagged as additive keep what they had too.
func overlay(section, entry reflect.Value) {
	given := keysOf(entry)
	for i, k := range keysOf(section) {
		switch value := given[i].value; {
		case value.IsZero():
		case value.Kind() == reflect.Struct:
			overlay(k.value, value)
		case k.tag.Get("is") != "additive" || k.value.IsZero():
			k.value.Set(value)
		case value.Kind() == reflect.Slice:
			k.value.Set(reflect.ValueOf(slices.Concat(k.value.Interface().([]string), value.Interface().([]string))))
		default:
			both := maps.Clone(k.value.Interface().(map[string]string))
			maps.Copy(both, value.Interface().(map[string]string))
			k.value.Set(reflect.ValueOf(both))
		}
	}
}

// entry finds the one without a wildcard. It tries the only four keys that can match, so its cost
// does not depend on the number of entries. One that quotes the name wins over one that does not.
func (c *Config) entry(t record.Table) Table {
	if len(c.Table) == 0 {
		return Table{}
	}
	for _, quoteName := range []bool{true, false} {
		for _, quoteSchema := range []bool{true, false} {
			key := Pattern{part{t.Schema, quoteSchema}, part{t.Name, quoteName}}.folded().String()
			// A name may itself hold quotes or dots, and so look like another table's key.
			if settings, ok := c.Table[key]; ok {
				if p, err := ParsePattern(key); err == nil && p.Explicit() && p.Match(t) {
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

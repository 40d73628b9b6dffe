package mapping

import (
	"maps"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/internal/config"
)

// Exposure is how much of a column's values may leave the database.
type Exposure uint8

// The exposures, from none to all.
const (
	LeftOut Exposure = iota
	Redacted
	Hashed
	Plain
)

func (e Exposure) masked() bool { return e == Redacted || e == Hashed }

// Exposure is that of a column. One that might be a more secret column under another name is left out.
func (s Settings) Exposure(shape *catalog.Shape, c catalog.Column) Exposure {
	if s.suspects(shape, c) {
		return LeftOut
	}
	return s.byName(shape, c)
}

// Publishes reports whether a column's values may leave the database as they are.
func (s Settings) Publishes(shape *catalog.Shape, c catalog.Column) bool {
	return s.Exposure(shape, c) == Plain
}

// suspects reports whether a column of the stream is not proven to be one that may show as much.
func (s Settings) suspects(shape *catalog.Shape, c catalog.Column) bool {
	return c.Suspect || slices.ContainsFunc(c.Others, func(other catalog.Column) bool { return s.byName(shape, other) < s.byName(shape, c) })
}

// Lists reports whether the setting columns names a column, or mask spells its name out.
func (s Settings) Lists(c catalog.Column) bool {
	return containsFold(s.Columns, c.Name) || containsFold(slices.Collect(maps.Keys(s.Mask)), c.Name)
}

// byName gives the least exposure of any name that a column has had, or may have.
func (s Settings) byName(shape *catalog.Shape, c catalog.Column) Exposure {
	lists := func(name string) bool {
		if !containsFold(c.Names(), name) {
			return false
		}
		_, taken := shape.Column(name) // the letter case counts if another column has that very name
		return !taken || slices.Contains(c.Names(), name)
	}
	names := append(c.Names(), c.Maybe...)
	if len(s.Columns) > 0 && !slices.ContainsFunc(s.Columns, lists) || slices.ContainsFunc(s.ExcludeColumns, func(pattern string) bool { return matchesAny(pattern, names) }) {
		return LeftOut
	}
	least := Plain
	for _, name := range names {
		least = min(least, s.maskOf(name))
	}
	return least
}

// maskOf follows the key of mask that spells out most of a name. Of two as good, it takes the stricter.
func (s Settings) maskOf(name string) Exposure {
	exposure, best := Plain, -1
	for pattern, mask := range s.Mask {
		spelled := 2 * len(strings.ReplaceAll(pattern, "*", ""))
		if !strings.Contains(pattern, "*") {
			spelled++
		}
		if config.MatchColumn(pattern, name) && (spelled > best || spelled == best && mask != config.MaskHash) {
			exposure, best = Redacted, spelled
			if mask == config.MaskHash {
				exposure = Hashed
			}
		}
	}
	return exposure
}

func matchesAny(pattern string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return config.MatchColumn(pattern, name) })
}

// Withholds reports whether the settings choose among the table's columns, or mask any.
func (s Settings) Withholds() bool { return len(s.Columns)+len(s.ExcludeColumns)+len(s.Mask) > 0 }

package catalog

import (
	"slices"

	"pgcdc/record"
)

// KeepsLargeValues reports whether the stream has carried every write of a key or a large
// value since an earlier fingerprint. A row's last record then still has those, though the
// table may need a repair for something else. Only the stores that f has count.
func (f *Fingerprint) KeepsLargeValues(earlier *Fingerprint, seen *Evidence) bool {
	if f.doubtStream(earlier) != "" || f.doubtTypes(earlier) != "" {
		return false
	}
	altered, mattering := f.Attributes != earlier.Attributes, false
	for _, old := range earlier.Shape.Columns {
		if c, kept := f.Shape.Successor(&earlier.Shape, old); !kept || c.Stamp != old.Stamp {
			altered = true
			mattering = mattering || kept && (mayBeLarge(c) || slices.Contains(f.Shape.Key, c.Name))
		}
	}
	if mattering && seen.doubtNames(earlier, f) != "" {
		return false
	}
	stores := make(map[uint32]Store, len(earlier.Stores))
	for _, s := range earlier.Stores {
		stores[s.OID] = s
	}
	return !slices.ContainsFunc(f.Stores, func(s Store) bool {
		old, existed := stores[s.OID]
		if !existed {
			return !s.Born || s.File != s.OID
		}
		// A rewrite that no column accounts for is that of a store which was unlogged for a while.
		rewritten := s.File != old.File && s.Toast != old.Toast
		return s.Link != old.Link || rewritten && (mattering || !altered)
	})
}

// mayBeLarge is false for the types of a fixed width, which Postgres never moves out of a row.
func mayBeLarge(c Column) bool {
	f := c.Type.Field(c.Name)
	return f.Array || !slices.Contains([]record.Type{record.Int64, record.Float64, record.Bool, record.Timestamp}, f.Type)
}

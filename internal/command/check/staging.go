package check

import (
	"math"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/internal/store/state"
)

// firstUserOID is the least OID that can differ between two databases.
const firstUserOID = 16384

// asIfMigrated gives a staging table the fingerprint that the captured table
// would have after the same migration.
func asIfMigrated(staged catalog.Fingerprint, known *state.Table) catalog.Fingerprint {
	earlier := known.Fingerprint
	if earlier == nil {
		earlier = &catalog.Fingerprint{Shape: known.History.Latest().Shape}
	}
	staged.Membership = earlier.Membership
	if isClone(&staged, earlier) {
		return staged
	}
	return matchByName(staged.Shape, earlier, known.History)
}

// isClone reports whether the staging table is a physical copy of the captured one.
// Equal OIDs are not enough, since two databases can share them by chance. At least one
// column's catalog row must be unchanged, and each such column must have the same name
// and type on both sides.
func isClone(staged, earlier *catalog.Fingerprint) (clone bool) {
	if staged.Shape.OID != earlier.Shape.OID {
		return false
	}
	numbered := func(s *catalog.Shape, number int16) (name string, typeOID uint32) {
		if i := slices.IndexFunc(s.Columns, func(c catalog.Column) bool { return c.Number == number }); i >= 0 {
			return s.Columns[i].Name, s.Columns[i].Type.OID
		}
		return "", 0
	}
	for _, store := range staged.Stores {
		i := slices.IndexFunc(earlier.Stores, func(s catalog.Store) bool { return s.OID == store.OID })
		if i < 0 {
			continue
		}
		for _, a := range store.Attributes {
			if slices.Contains(earlier.Stores[i].Attributes, a) {
				name, typeOID := numbered(&staged.Shape, a.Number)
				earlierName, earlierOID := numbered(&earlier.Shape, a.Number)
				if name != earlierName || typeOID != earlierOID {
					return false
				}
				clone = true
			}
		}
		return clone
	}
	return false
}

// matchByName gives a staging table the captured table's OID, and gives each of its
// columns the number of the captured column with the same name.
func matchByName(shape catalog.Shape, earlier *catalog.Fingerprint, history catalog.History) catalog.Fingerprint {
	migrated, last := *earlier, int16(earlier.Attributes)
	for _, v := range history {
		for _, c := range v.Shape.Columns {
			last = max(last, c.Number)
		}
	}
	shape.OID, shape.Columns = earlier.Shape.OID, slices.Clone(shape.Columns)
	var added []catalog.Attribute
	for i := range shape.Columns {
		c := &shape.Columns[i]
		if old, ok := earlier.Shape.Column(c.Name); ok {
			c.Number, c.Type = old.Number, matchType(c.Type, old.Type)
		} else {
			c.Number = last + 1 + int16(len(added))
			added = append(added, catalog.Attribute{Number: c.Number, Missing: c.HasDefault})
		}
	}
	migrated.Shape, migrated.Attributes, migrated.Stores = shape, earlier.Attributes+len(added), slices.Clone(earlier.Stores)
	for i, store := range migrated.Stores {
		migrated.Stores[i].Attributes = slices.Concat(store.Attributes, added)
	}
	return migrated
}

func matchType(t, old catalog.Type) catalog.Type {
	match := func(oid, oldOID uint32, sameName bool) uint32 {
		switch {
		case oid < firstUserOID:
			return oid
		case sameName:
			return oldOID
		}
		return math.MaxUint32
	}
	t.OID, t.Base = match(t.OID, old.OID, t.Name == old.Name), match(t.Base, old.Base, t.Cast == old.Cast)
	if strings.Count(t.Members, ",") == strings.Count(old.Members, ",") && t.Cast == old.Cast {
		t.Members = old.Members
	}
	if t.Base == old.Base {
		t.MoneyShift = old.MoneyShift // staging's locale says nothing of production's
	}
	// Old labels keep their OIDs, and new ones take numbers that no OID of a label has.
	labels, left := map[uint32]string{}, map[string]int{}
	for _, label := range t.Labels {
		left[label]++
	}
	for oid, label := range old.Labels {
		if left[label] > 0 {
			labels[oid] = label
			left[label]--
		}
	}
	for label, n := range left {
		if n > 0 {
			labels[uint32(len(labels))] = label
		}
	}
	t.Labels = labels
	return t
}

package catalog

import (
	"fmt"
	"slices"
)

// Fingerprint is all of a table's catalog state that can change its rows with
// no row event.
type Fingerprint struct {
	Shape       Shape `json:"shape"`
	Partitioned bool  `json:"partitioned,omitempty"`
	// Attributes counts every column that the table has had.
	Attributes int `json:"attributes"`
	// Membership identifies the table's entry in the publication, or is 0.
	Membership uint32 `json:"membership"`
	// Publication identifies the last change to the publication's own settings.
	Publication uint32 `json:"publication,omitempty"`
	// KeyConstraint identifies the primary key under REPLICA IDENTITY FULL,
	// where the stream does not show it being dropped.
	KeyConstraint uint32 `json:"key_constraint,omitempty"`
	// Stores hold the rows: the table itself, or its leaf partitions.
	Stores []Store `json:"stores"`
}

// Store is a relation that holds rows.
type Store struct {
	OID  uint32 `json:"oid"`
	File uint32 `json:"file"`
	// Link identifies the transactions that attached a leaf to its root.
	Link string `json:"link,omitempty"`
	// Born says that the leaf has been one since it was made, so that the stream
	// has carried all of its rows.
	Born       bool        `json:"born,omitempty"`
	Attributes []Attribute `json:"attributes"`
}

// Attribute is the catalog row of one column of a store.
type Attribute struct {
	Number int16  `json:"n"`
	Xmin   uint32 `json:"x"`
	// Default identifies the default expression.
	Default uint32 `json:"d,omitempty"`
	// Missing says that old rows take the column's value from the catalog.
	Missing bool `json:"m,omitempty"`
}

// Relations are the OIDs of the table and of its leaves.
func (f *Fingerprint) Relations() []uint32 {
	oids := []uint32{f.Shape.OID}
	for _, s := range f.Stores {
		oids = append(oids, s.OID)
	}
	return oids
}

// RepairSince finds what changed rows silently since an earlier fingerprint.
// published is the versions on the table's topic. Where the catalog cannot tell
// a harmless change from a harmful one, it asks for a backfill.
func (f *Fingerprint) RepairSince(earlier *Fingerprint, published History) Repair {
	switch {
	case f.Shape.OID != earlier.Shape.OID:
		return Everything("another table took its name")
	case f.Membership != earlier.Membership:
		return Everything("it was out of the publication")
	case f.Publication != earlier.Publication && earlier.Publication != 0:
		return Everything("the publication was altered, and may have left changes out")
	case f.KeyConstraint != earlier.KeyConstraint && f.Shape.FullIdentity && earlier.Shape.FullIdentity:
		return Everything("its primary key was replaced")
	}
	if reason := f.changedColumn(earlier, published); reason != "" {
		return Everything(reason)
	}
	return f.changedStores(earlier)
}

func (f *Fingerprint) changedColumn(earlier *Fingerprint, published History) string {
	was, _ := f.Shape.predecessors(&earlier.Shape)
	added := len(f.Shape.Columns) - len(was)
	for _, c := range f.Shape.Columns {
		old, existed := was[c.Name]
		switch {
		case !existed && (f.Attributes-earlier.Attributes > added || published.hadAnother(f.Shape.OID, c)):
			return fmt.Sprintf("column %s was dropped and added again", c.Name)
		case existed && old.Name != c.Name:
			return fmt.Sprintf("column %s was renamed to %s", old.Name, c.Name)
		case existed && !c.Type.printsLike(old.Type):
			return fmt.Sprintf("the type of column %s changed", c.Name)
		}
	}
	return ""
}

// hadAnother reports whether old records may hold other values under c's name.
func (h History) hadAnother(oid uint32, c Column) bool {
	return slices.ContainsFunc(h, func(v *Version) bool {
		old, had := v.Shape.Column(c.Name)
		return had && (v.Shape.OID != oid || old.Number != 0 && old.Number != c.Number)
	})
}

func (f *Fingerprint) changedStores(earlier *Fingerprint) Repair {
	gone := make(map[uint32]Store, len(earlier.Stores))
	for _, s := range earlier.Stores {
		gone[s.OID] = s
	}
	var repair Repair
	for _, s := range f.Stores {
		old, existed := gone[s.OID]
		delete(gone, s.OID)
		if !existed && s.Born {
			continue
		}
		if !existed || old.Link != s.Link {
			repair.Leaves, repair.Prune = append(repair.Leaves, s.OID), repair.Prune || existed
			repair.Reason = "a partition was attached"
		} else if reason := s.changedValues(old); reason != "" {
			return Everything(reason)
		}
	}
	if len(gone) > 0 {
		repair.Prune, repair.Reason = true, "a partition was detached or dropped"
	}
	return repair
}

// changedValues tells ALTER TABLE's rewrites from VACUUM FULL, CLUSTER and
// TRUNCATE, which make a new file but leave the columns' catalog rows alone.
func (s Store) changedValues(earlier Store) string {
	was := make(map[int16]Attribute, len(earlier.Attributes))
	for _, a := range earlier.Attributes {
		was[a.Number] = a
	}
	for _, a := range s.Attributes {
		old, existed := was[a.Number]
		// A rewrite that changes no value still updates a column's catalog row, to clear
		// Missing. ALTER TYPE differs from that, because it also replaces the default.
		onlyMissingCleared := old.Missing && !a.Missing && a.Default != 0 && a.Default == old.Default
		switch {
		case !existed && a.Missing:
			return "a column was added with a default"
		case s.File != earlier.File && a.Xmin != old.Xmin && !onlyMissingCleared:
			return "the table was rewritten"
		}
	}
	return ""
}

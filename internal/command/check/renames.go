package check

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// guessRenamedColumns is for a staging table that is no clone. A column that is added comes
// last, so a new name in the place of a published column of that type is most likely a rename.
func guessRenamedColumns(staged *catalog.Fingerprint, known *state.Table) string {
	if known.Fingerprint != nil && isClone(staged, known.Fingerprint) {
		return ""
	}
	latest := known.History.Latest()
	var guesses []string
	for i, old := range latest.Shape.Columns {
		if _, kept := staged.Shape.Column(old.Name); kept || latest.Schema.IndexOf(old.Name) < 0 {
			continue
		}
		for _, c := range staged.Shape.Columns {
			_, existed := latest.Shape.Column(c.Name)
			inPlace := c.Number == old.Number || int(c.Number) == i+1 // a dump closes the gaps
			if !existed && inPlace && c.Type.Cast == old.Type.Cast {
				guesses = append(guesses, fmt.Sprintf("column %s may have been renamed to %s", old.Name, c.Name))
			}
		}
	}
	return strings.Join(guesses, "; ")
}

// findMoved says what has become of each captured table that is not among the staged ones,
// and yet seems to be in the staging database.
func findMoved(ctx context.Context, db *postgres.DB, st *state.State, captured map[record.Table]*state.Table, staged []*catalog.Table) (map[record.Table]string, error) {
	var missing []*state.Table
	for name, t := range captured {
		if !t.Absent && !slices.ContainsFunc(staged, func(other *catalog.Table) bool { return other.Name == name }) {
			missing = append(missing, t)
		}
	}
	if len(missing) == 0 {
		return nil, nil
	}
	all, err := readRelations(ctx, db)
	if err != nil {
		return nil, err
	}
	clone := slices.ContainsFunc(all, func(r relation) bool { return isCloneOfAny(r.table, st) })
	moved := map[record.Table]string{}
	for _, t := range missing {
		shape := &t.History.Latest().Shape
		for _, r := range all {
			isSame := clone && r.OID == shape.OID
			isNew := st.Tables[r.Name] == nil || st.Tables[r.Name].Absent
			switch {
			case r.Partition && (isSame || !clone && r.Name == t.Name):
				moved[t.Name] = "it has become the partition " + r.Name.String()
			case isSame && r.Name != t.Name:
				moved[t.Name] = "it was renamed to " + r.Name.String()
			case !clone && isNew && moved[t.Name] == "" && r.resembles(t.Name, shape):
				moved[t.Name] = "it may have been renamed to " + r.Name.String()
			}
		}
	}
	return moved, nil
}

func isCloneOfAny(staged *catalog.Table, st *state.State) bool {
	return slices.ContainsFunc(st.TablesOf(staged.Shape.OID), func(t *state.Table) bool { return t.Fingerprint != nil && isClone(&staged.Fingerprint, t.Fingerprint) })
}

// relation is any table or view of the staging database.
type relation struct {
	live.Entry
	table *catalog.Table
	// keyName is that of its primary key, which a rename of the table leaves as it is.
	keyName string
}

func readRelations(ctx context.Context, db *postgres.DB) (all []relation, err error) {
	entries, err := live.List(ctx, db)
	if err != nil {
		return nil, err
	}
	byOID, oids := map[uint32]live.Entry{}, []uint32{}
	for _, e := range entries {
		byOID[e.OID], oids = e, append(oids, e.OID)
	}
	var keyNames map[uint32]string
	if err := db.QueryRow(ctx, `SELECT json_object_agg(conrelid, conname) FROM pg_constraint WHERE contype = 'p'`).Scan(&keyNames); err != nil {
		return nil, fmt.Errorf("read the primary keys: %w", err)
	}
	tables, err := db.Tables(ctx, db, oids...)
	for _, t := range tables {
		all = append(all, relation{byOID[t.Shape.OID], t, keyNames[t.Shape.OID]})
	}
	return all, err
}

// resembles does not go by the columns of a table that has only its key, since many are alike.
func (r relation) resembles(name record.Table, shape *catalog.Shape) bool {
	sameColumns := slices.EqualFunc(r.table.Shape.Columns, shape.Columns, func(a, b catalog.Column) bool { return a.Name == b.Name })
	telling := len(shape.Columns) > len(shape.Key) || r.Name.Name == name.Name
	return r.Name != name && (r.keyName == name.Name+"_pkey" || sameColumns && telling && !r.Partition)
}

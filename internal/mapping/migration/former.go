package migration

import (
	"fmt"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// CheckFormerNames keeps rows that come from another table from publishing the columns
// which that one leaves out, since settings go by name. relations are those that hold the
// rows. A table comes by them through a rename, or a partition's attachment or detachment.
// Its error is a [catalog.Problem].
func CheckFormerNames(cfg *config.Config, st *state.State, name record.Table, shape catalog.Shape, relations ...uint32) error {
	settings := mapping.SettingsOf(cfg, name)
	for _, oid := range relations {
		// Once it has been published under this name, its own settings have had their say.
		isNew := st.Tables[name] == nil || !st.Tables[name].HasBeen(oid)
		for _, other := range st.TablesOf(oid) {
			if other.Name == name || !isNew && settings.Withholds() {
				continue
			}
			former := mapping.SettingsOf(cfg, other.Name)
			if !former.Withholds() && isNew && Withheld(other) {
				former, _ = mapping.Stored(other.History.Latest()) // a version in use has been compiled from them
			}
			if !former.Withholds() {
				continue
			}
			if revealed := revealedColumns(settings, former, other.History, shape); len(revealed) > 0 || !settings.Withholds() {
				hide := "exclude_columns or mask"
				if len(revealed) > 0 {
					hide += " for " + strings.Join(revealed, ", ")
				}
				return catalog.Problem{
					Kind:  catalog.Misconfigured,
					Cause: fmt.Sprintf("table %s has rows that may have been in %s, whose settings leave columns out or mask them", name, other.Name),
					Fix:   fmt.Sprintf("give %s its own %s, or list its columns, or add it to exclude, and restart", name, hide),
				}
			}
		}
	}
	return nil
}

// revealedColumns are those that settings publish without naming them, and that former ones hide.
func revealedColumns(settings, former mapping.Settings, formerHistory catalog.History, shape catalog.Shape) (names []string) {
	traced := formerHistory.Trace(shape)
	for i, c := range shape.Columns {
		if !settings.Lists(c) && settings.Exposure(&shape, c) > former.Exposure(&traced, traced.Columns[i]) {
			names = append(names, c.Name)
		}
	}
	return names
}

// PossibleRoots lists the partitioned tables that leave columns out, and of which a new
// table may have been a partition between two polls. It may have their key, and may
// have such a column.
func PossibleRoots(cfg *config.Config, st *state.State, seen Sighting) (roots []*state.Table) {
	shape := seen.Shape
	for _, t := range st.Tables {
		if !t.Partitioned() || len(t.History) == 0 || t.HasBeen(shape.OID) {
			continue
		}
		settings, root := mapping.SettingsOf(cfg, t.Name), &t.History.Latest().Shape
		mayHave := func(c catalog.Column) bool {
			_, has := shape.Column(c.Name)
			return has || slices.ContainsFunc(seen.TouchedRoots[t.Name], func(touched catalog.Column) bool { return touched.Name == c.Name })
		}
		sharesSecret := func(c catalog.Column) bool { return !settings.Publishes(root, c) && mayHave(c) }
		lacks := func(c catalog.Column) bool { return !mayHave(c) }
		if slices.ContainsFunc(root.Columns, sharesSecret) && !slices.ContainsFunc(root.Named(root.Key), lacks) {
			roots = append(roots, t)
		}
	}
	return roots
}

// Withheld reports whether a table left columns out when it was last published,
// which outlasts the removal of its settings.
func Withheld(t *state.Table) bool {
	if len(t.History) == 0 {
		return false
	}
	settings, err := mapping.Stored(t.History.Latest())
	return err != nil || settings.Withholds()
}

// HasSecrets is [Withheld] for a table that has had such a column. Under a pattern of tables, most never do.
func HasSecrets(t *state.Table) bool {
	if !Withheld(t) {
		return false
	}
	settings, err := mapping.Stored(t.History.Latest())
	return err != nil || slices.ContainsFunc(t.History, func(v *catalog.Version) bool {
		return slices.ContainsFunc(v.Shape.Columns, func(c catalog.Column) bool { return !settings.Publishes(&v.Shape, c) })
	})
}

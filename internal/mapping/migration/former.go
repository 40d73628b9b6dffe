package migration

import (
	"fmt"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// CheckFormerNames keeps a renamed table or a detached partition from publishing
// the columns that its old name leaves out, since settings go by name. Its error
// is a [catalog.Problem].
func CheckFormerNames(cfg *config.Config, st *state.State, name record.Table, oid uint32) error {
	if mapping.SettingsOf(cfg, name).Withholds() {
		return nil
	}
	// Once it has been published under this name, its own settings have had their say.
	isNew := st.Tables[name] == nil || !st.Tables[name].HasBeen(oid)
	for _, other := range st.TablesOf(oid) {
		if other.Name == name {
			continue
		}
		if mapping.SettingsOf(cfg, other.Name).Withholds() || isNew && Withheld(other) {
			return catalog.Problem{
				Kind:  catalog.Misconfigured,
				Cause: fmt.Sprintf("table %s has rows that were in %s, whose settings leave columns out", name, other.Name),
				Fix:   fmt.Sprintf("give %s its own columns or exclude_columns, or add it to exclude, and restart", name),
			}
		}
	}
	return nil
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

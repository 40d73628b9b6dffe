package record

import (
	"cmp"
	"regexp"
	"strings"
)

// Table names a table.
type Table struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
}

var plainIdentifier = regexp.MustCompile(`^[a-z_][a-z0-9_$]*$`)

// String is the name as people type it: quoted only where it has to be.
// Different tables give different strings.
func (t Table) String() string {
	show := func(name string) string {
		if plainIdentifier.MatchString(name) {
			return name
		}
		return quote(name)
	}
	return show(t.Schema) + "." + show(t.Name)
}

// SQL is the name quoted for use in a statement.
func (t Table) SQL() string { return quote(t.Schema) + "." + quote(t.Name) }

// Compare orders tables by schema, then name.
func (t Table) Compare(other Table) int {
	return cmp.Or(cmp.Compare(t.Schema, other.Schema), cmp.Compare(t.Name, other.Name))
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

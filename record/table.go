package record

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// Table names a table.
type Table struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
}

var plainIdentifier = regexp.MustCompile(`^[a-z_][a-z0-9_$]*$`)

// String is the name as people type it: quoted only where it has to be, and safe
// to show. Different tables give different strings.
func (t Table) String() string { return t.format(Identifier) }

// Key is the name in stored keys and records. Unlike String, it has control characters as they are.
func (t Table) Key() string { return t.format(quote) }

func (t Table) format(quote func(string) string) string {
	show := func(name string) string {
		if plainIdentifier.MatchString(name) {
			return name
		}
		return quote(name)
	}
	return show(t.Schema) + "." + show(t.Name)
}

// SQL is the name quoted for use in a statement.
func (t Table) SQL() string { return Identifier(t.Schema) + "." + Identifier(t.Name) }

// Compare orders tables by schema, then name.
func (t Table) Compare(other Table) int {
	return cmp.Or(cmp.Compare(t.Schema, other.Schema), cmp.Compare(t.Name, other.Name))
}

// Identifier quotes a name for SQL. A character that a terminal would obey instead
// of showing is written as SQL's escape, as in U&"a\000Ab".
func Identifier(name string) string {
	if !strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return quote(name)
	}
	var escaped strings.Builder
	for _, r := range name {
		switch {
		case r == '\\':
			escaped.WriteString(`\\`)
		case unicode.IsGraphic(r):
			escaped.WriteRune(r)
		case r <= 0xFFFF:
			fmt.Fprintf(&escaped, `\%04X`, r)
		default:
			fmt.Fprintf(&escaped, `\+%06X`, r)
		}
	}
	return "U&" + quote(escaped.String())
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// Argument is the table's name as a shell must be given it.
func (t Table) Argument() string {
	name := t.String()
	if strings.ContainsAny(name, `"$`) {
		return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
	}
	return name
}

package config

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"pgcdc/record"
	"pgcdc/record/fault"
)

const patternPart = `\s*((?:[Uu]&)?"(?:[^"]|"")+"|[\pL\pM\pN_$*-]+)\s*`

var patternSyntax = regexp.MustCompile(`^(?:` + patternPart + `\.)?` + patternPart + `$`)

// Pattern selects tables: schema.table, or a bare table in public. An unquoted
// part matches in any letter case and may hold the wildcard *. A "quoted" part
// matches exactly, and after U& may hold SQL's escapes.
type Pattern struct {
	schema, name part
}

type part struct {
	text   string // without its quotes
	quoted bool
}

// ParsePattern reads a pattern.
func ParsePattern(text string) (Pattern, error) {
	parts := patternSyntax.FindStringSubmatch(text)
	if parts == nil {
		return Pattern{}, fault.Advise(fmt.Errorf("%s is not a table name", show(text)),
			"write it like orders, public.orders, public.* or '\"My Schema\".\"My Table\"'")
	}
	if parts[1] == "" {
		parts[1] = "public"
	}
	return Pattern{parsePart(parts[1]), parsePart(parts[2])}, nil
}

var unicodeEscape = regexp.MustCompile(`\\(\\|[[:xdigit:]]{4}|\+[[:xdigit:]]{6})`)

func parsePart(text string) part {
	prefix, inside, quoted := strings.Cut(text, `"`)
	if !quoted {
		return part{text: text}
	}
	name := strings.ReplaceAll(strings.TrimSuffix(inside, `"`), `""`, `"`)
	if prefix != "" {
		name = unicodeEscape.ReplaceAllStringFunc(name, unescape)
	}
	return part{name, true}
}

func unescape(escape string) string {
	code, err := strconv.ParseInt(escape[1:], 16, 32)
	if err != nil {
		return `\`
	}
	return string(rune(code))
}

// UnmarshalText is [ParsePattern].
func (p *Pattern) UnmarshalText(text []byte) (err error) {
	*p, err = ParsePattern(string(text))
	return err
}

// MarshalText gives the form of [Pattern.String].
func (p Pattern) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

func (p Pattern) String() string { return p.schema.String() + "." + p.name.String() }

// Match reports whether the pattern selects the table.
func (p Pattern) Match(t record.Table) bool { return p.name.match(t.Name) && p.schema.match(t.Schema) }

// Explicit reports whether the pattern has no wildcard.
func (p Pattern) Explicit() bool { return !p.schema.wild() && !p.name.wild() }

// specificity counts the characters that a pattern spells out.
func (p Pattern) specificity() int {
	return len(strings.ReplaceAll(p.schema.text+p.name.text, "*", ""))
}

// Pick finds the one table that is meant: the one with exactly that name, or else
// the only match.
func (p Pattern) Pick(known []record.Table) (record.Table, error) {
	matches := slices.DeleteFunc(slices.Clone(known), func(t record.Table) bool { return !p.Match(t) })
	switch {
	case p.Explicit() && slices.Contains(matches, p.asTyped()):
		return p.asTyped(), nil
	case len(matches) == 1:
		return matches[0], nil
	case len(matches) > 1:
		return record.Table{}, fault.Advise(fmt.Errorf("%s is ambiguous", p), "write one of "+listTables(matches))
	case len(known) == 0:
		return record.Table{}, fmt.Errorf("no table matches %s: none is known", p)
	}
	return record.Table{}, fault.Advise(fmt.Errorf("no table matches %s", p), "write one of "+listTables(known))
}

func listTables(tables []record.Table) string {
	const most = 20
	var names []string
	for _, t := range slices.SortedFunc(slices.Values(tables), record.Table.Compare) {
		names = append(names, t.String())
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

func (p Pattern) asTyped() record.Table {
	return record.Table{Schema: p.schema.text, Name: p.name.text}
}

// folded is the common form of patterns that differ only in letter case.
func (p Pattern) folded() Pattern { return Pattern{p.schema.folded(), p.name.folded()} }

func (p part) folded() part {
	if !p.quoted {
		p.text = strings.ToLower(p.text)
	}
	return p
}

func (p part) String() string {
	if p.quoted {
		return record.Identifier(p.text)
	}
	return p.text
}

func (p part) wild() bool { return !p.quoted && strings.Contains(p.text, "*") }

func (p part) match(name string) bool {
	if p.quoted {
		return p.text == name
	}
	name = strings.ToLower(name)
	prefix, rest, wild := strings.Cut(p.folded().text, "*")
	name, ok := strings.CutPrefix(name, prefix)
	if !wild {
		return ok && name == ""
	}
	for ok {
		var literal string
		literal, rest, wild = strings.Cut(rest, "*")
		if !wild {
			return strings.HasSuffix(name, literal)
		}
		_, name, ok = strings.Cut(name, literal)
	}
	return false
}

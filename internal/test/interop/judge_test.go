//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed/audit"
)

// consumer is what one of them made of the topics.
type consumer struct {
	// heading is that of its section in docs/consumers.md.
	heading string
	// ignoresExact excuses the values that are only in the envelope's field exact.
	ignoresExact bool
	rows         func(table string) []audit.Row
}

// judge requires that a consumer has every table, and that the values it has
// wrong are exactly those that its section of the docs names.
func (s *source) judge(c consumer) {
	for _, table := range s.tables {
		if table != everyType {
			differences := s.differences(table, c.rows(table))
			assert.Empty(s.T, differences[:min(len(differences), 5)], table)
		}
	}
	rows := c.rows(everyType)
	require.Equal(s.T, len(s.samples), len(rows))
	var excused, wrong []string
	if c.ignoresExact {
		excused = s.idsWithExact()
	}
	for _, row := range rows {
		id := fmt.Sprint(row["id"])
		i, err := strconv.Atoi(id)
		require.NoError(s.T, err)
		if differences := s.differences(everyType, []audit.Row{row}, audit.Where("id = "+id)); len(differences) > 0 && !slices.Contains(excused, id) {
			s.T.Logf("%s arrives as %v", s.samples[i], row[s.samples[i].column])
			wrong = append(wrong, s.samples[i].String())
		}
	}
	var named []string
	for _, cells := range tableRows(section(s.T, "docs/consumers.md", c.heading)) {
		named = append(named, codeSpans(cells[0])...)
	}
	assert.ElementsMatch(s.T, named, wrong, "list A is in the docs, and list B was seen")
}

func (s *source) idsWithExact() (ids []string) {
	for _, e := range s.Events("public." + everyType) {
		if len(e.Exact) > 0 {
			ids = append(ids, fmt.Sprint(e.Key["id"]))
		}
	}
	return ids
}

func (s *source) differences(table string, rows []audit.Row, options ...audit.Option) []audit.Difference {
	types := s.columnTypes(table)
	events := make([]audit.Event, len(rows))
	for i, row := range rows {
		events[i] = audit.Event{Op: "r", After: audit.Row{}, Columns: slices.Sorted(maps.Keys(row))}
		for column, value := range row {
			events[i].After[column] = spell(value, types[column])
		}
	}
	differences, err := audit.Compare(s.T.Context(), s.Conn(), quoted(table), events, options...)
	require.NoError(s.T, err)
	return differences
}

func spell(value any, typeName string) any {
	var precision, scale int
	if _, err := fmt.Sscanf(typeName, "numeric(%d,%d)", &precision, &scale); err == nil {
		return withScale(value, scale)
	}
	if element := strings.TrimSuffix(typeName, "[]"); element == "date" || strings.HasPrefix(element, "time") {
		return spellTime(value, element)
	}
	return value
}

// withScale gives a decimal back its trailing zeros, and never rounds.
func withScale(value any, scale int) any {
	if number, ok := new(big.Rat).SetString(fmt.Sprint(value)); ok {
		decimals, _ := number.FloatPrec()
		return number.FloatString(max(decimals, scale))
	}
	return value
}

var isoYear = regexp.MustCompile(`^([-+]?\d{4,})(-\d\d-\d\d.*)$`)

// spellTime writes a time as Postgres reads it, from the wire's number or from ISO 8601.
func spellTime(value any, element string) any {
	switch value := value.(type) {
	case []any:
		elements := make([]any, len(value))
		for i := range value {
			elements[i] = spellTime(value[i], element)
		}
		return elements
	case json.Number:
		n, _ := value.Int64() // anything else is 0, and shows as a difference
		at := time.UnixMicro(n)
		if element == "date" {
			at = time.Unix(n*24*60*60, 0)
		}
		return spellTime(at.UTC().Format("2006-01-02 15:04:05.999999Z"), element)
	case string:
		if parts := isoYear.FindStringSubmatch(value); parts != nil {
			if year, _ := strconv.Atoi(parts[1]); year < 1 {
				return fmt.Sprintf("%04d%s BC", 1-year, parts[2])
			}
		}
		return strings.TrimPrefix(value, "+")
	}
	return value
}

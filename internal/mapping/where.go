package mapping

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/record"
)

// condition is one entry of where. As in SQL, NULL passes no comparison.
type condition struct {
	source int
	isNull *bool
	tests  []func(record.Cell) bool
}

func (c *condition) holds(row record.Row) bool {
	cell := row.Cells()[c.source]
	if cell.Opaque() {
		return true // as it did for the row's last record
	}
	_, inexact := cell.Exact()
	null := !cell.HasValue() && !inexact
	if !cell.Sent() || c.isNull != nil && *c.isNull != null || null && len(c.tests) > 0 {
		return false
	}
	for _, test := range c.tests {
		if !test(cell) {
			return false
		}
	}
	return true
}

func compileCondition(where config.Condition, column catalog.Column, source int) (condition, error) {
	c := condition{source: source, isNull: where.IsNull}
	one := func(literal *string) []string {
		if literal == nil {
			return nil
		}
		return []string{*literal}
	}
	for _, operator := range []struct {
		literals []string
		// A test passes if some literal compares as one of orders, or if negated if none does.
		orders  []int
		negated bool
	}{
		{one(where.Eq), []int{0}, false},
		{one(where.Ne), []int{0}, true},
		{where.In, []int{0}, false},
		{where.NotIn, []int{0}, true},
		{one(where.Lt), []int{-1}, false},
		{one(where.Le), []int{-1, 0}, false},
		{one(where.Gt), []int{1}, false},
		{one(where.Ge), []int{1, 0}, false},
	} {
		var comparisons []comparison
		for _, literal := range operator.literals {
			compare, err := comparisonWith(literal, column.Type, operator.orders[0] != 0)
			if err != nil {
				return c, err
			}
			comparisons = append(comparisons, compare)
		}
		if comparisons != nil {
			c.tests = append(c.tests, func(cell record.Cell) bool {
				return operator.negated != slices.ContainsFunc(comparisons, func(compare comparison) bool {
					return slices.Contains(operator.orders, compare(cell))
				})
			})
		}
	}
	return c, nil
}

// comparison orders a cell against a literal.
type comparison func(record.Cell) int

func comparisonWith(literal string, t catalog.Type, ordered bool) (comparison, error) {
	f := t.Field("")
	switch {
	case f.Array || f.Type == record.JSON || f.Type == record.Bytes:
		return nil, fmt.Errorf("a %s can be tested only with is_null", t.Name)
	case t.Base == pgtype.NumericOID || t.Base == catalog.MoneyOID:
		return decimalComparison(literal)
	case f.Type == record.String:
		return textComparison(literal, t, ordered)
	case f.Type == record.Float64:
		bits := map[uint32]int{pgtype.Float4OID: 32, pgtype.Float8OID: 64}[t.Base]
		want, err := strconv.ParseFloat(literal, bits)
		return func(c record.Cell) int { return -cmp.Compare(-c.Float(), -want) }, notA(err, literal, t) // NaN is greatest
	}
	want, err := integerOf(literal, f)
	unit := int64(1)
	if f.Refinement == record.Date {
		unit = record.MicrosPerDay
	}
	return func(c record.Cell) int {
		return cmp.Compare(max(min(c.Int(), math.MaxInt64/unit), math.MinInt64/unit)*unit, want)
	}, notA(err, literal, t)
}

func notA(err error, literal string, t catalog.Type) error {
	if err != nil {
		return fmt.Errorf("%q is not a %s", literal, t.Name)
	}
	return nil
}

func integerOf(literal string, f record.Field) (int64, error) {
	switch {
	case f.Type == record.Bool:
		truth, err := strconv.ParseBool(literal)
		return record.BoolCell(truth).Int(), err
	case f.Refinement == record.Time:
		literal = "1970-01-01 " + literal
	case f.Type == record.Int64 && f.Refinement == record.Plain:
		return strconv.ParseInt(literal, 10, 64)
	}
	cursor, err := record.ParseCursor(record.Timestamp, literal)
	return cursor.Cell().Int(), err
}

func decimalComparison(literal string) (comparison, error) {
	want, ok := new(big.Rat).SetString(literal)
	if !ok {
		return nil, fmt.Errorf("%q is not a number", literal)
	}
	return func(c record.Cell) int {
		if have, finite := new(big.Rat).SetString(string(c.Bytes())); finite {
			return have.Cmp(want)
		}
		if bytes.HasPrefix(c.Bytes(), []byte("-")) {
			return -1
		}
		return 1
	}, nil
}

// textComparison refuses to order, since Postgres's order depends on the type
// and the collation.
func textComparison(literal string, t catalog.Type, ordered bool) (comparison, error) {
	if ordered {
		return nil, errors.New("only numbers, dates and times can be ordered; use eq, ne, in or not_in")
	}
	if labels := slices.Sorted(maps.Values(t.Labels)); t.IsEnum() && !slices.Contains(labels, literal) {
		return nil, fmt.Errorf("%q is not a label of %s (%s)", literal, t.Name, strings.Join(labels, ", "))
	}
	padding := ""
	switch t.Base {
	case pgtype.UUIDOID:
		literal = strings.ToLower(literal)
	case pgtype.BPCharOID:
		padding = " "
	}
	want := []byte(strings.TrimRight(literal, padding))
	return func(c record.Cell) int { return bytes.Compare(bytes.TrimRight(c.Bytes(), padding), want) }, nil
}

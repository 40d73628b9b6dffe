package check

import (
	"fmt"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/jackc/pgx/v5/pgtype"

	"pgcdc/catalog"
)

const unlimited = math.MaxInt

// capacity describes which numbers a type holds exactly.
type capacity struct {
	magnitude float64
	decimals  int
	float     bool
}

var capacities = map[uint32]capacity{
	pgtype.Int2OID:    {magnitude: math.MaxInt16},
	pgtype.Int4OID:    {magnitude: math.MaxInt32},
	pgtype.OIDOID:     {magnitude: math.MaxUint32},
	pgtype.Int8OID:    {magnitude: math.MaxInt64},
	pgtype.NumericOID: {magnitude: math.Inf(1), decimals: unlimited},
	pgtype.Float4OID:  {magnitude: 1 << 24, float: true},
	pgtype.Float8OID:  {magnitude: 1 << 53, float: true},
}

func capacityOf(t catalog.Type) (c capacity, isNumber bool) {
	if precision, scale, ok := t.Digits(); ok {
		return capacity{magnitude: math.Pow10(precision - scale), decimals: scale}, true
	}
	if t.Base == catalog.MoneyOID {
		return capacity{magnitude: math.MaxInt64 / math.Pow10(t.MoneyDecimals()), decimals: t.MoneyDecimals()}, true
	}
	c, isNumber = capacities[t.Base]
	return c, isNumber
}

// narrowerNumber reports whether a type of numbers cannot hold all of another's.
func narrowerNumber(t, than catalog.Type) bool {
	holder, isNumber := capacityOf(t)
	held, alsoNumber := capacityOf(than)
	if held.float && !holder.float {
		held = capacities[pgtype.NumericOID]
	}
	return isNumber && alsoNumber && (holder.magnitude < held.magnitude || holder.decimals < held.decimals)
}

func isText(t catalog.Type) bool {
	return slices.Contains([]uint32{pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID}, t.Base)
}

// longestText is the greatest length of a type's values as text, or 0 if that is not checked.
func longestText(t catalog.Type) (characters int) {
	if length, ok := t.Length(); ok {
		return length
	}
	switch {
	case isText(t) || t.Base == pgtype.JSONOID || t.Base == pgtype.JSONBOID:
		return unlimited
	case t.Base == pgtype.UUIDOID:
		return 36
	}
	for _, label := range t.Labels {
		characters = max(characters, utf8.RuneCountInString(label))
	}
	return characters
}

// portableName names a type for another database, which lacks the source's domains and enums.
func portableName(t catalog.Type) string {
	name := "text"
	if precision, scale, ok := t.Digits(); ok {
		name = fmt.Sprintf("numeric(%d,%d)", precision-min(scale, 0), max(scale, 0))
	} else if length, ok := t.Length(); ok {
		name = fmt.Sprintf("varchar(%d)", length)
	} else if t.Base == catalog.MoneyOID {
		name = fmt.Sprintf("numeric(19,%d)", t.MoneyDecimals())
	} else if portable, ok := portableNames[t.Base]; ok {
		name = portable
	}
	if t.Delimiter != 0 {
		name += "[]"
	}
	return name
}

var portableNames = map[uint32]string{
	pgtype.Int2OID: "smallint", pgtype.Int4OID: "integer", pgtype.Int8OID: "bigint", pgtype.OIDOID: "bigint",
	pgtype.Float4OID: "real", pgtype.Float8OID: "double precision", pgtype.NumericOID: "numeric",
	pgtype.BoolOID: "boolean", pgtype.ByteaOID: "bytea", pgtype.UUIDOID: "uuid", pgtype.JSONOID: "json", pgtype.JSONBOID: "jsonb",
	pgtype.TimestamptzOID: "timestamptz", pgtype.TimestampOID: "timestamp", pgtype.DateOID: "date", pgtype.TimeOID: "time",
}

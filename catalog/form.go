package catalog

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"pgcdc/record"
	"pgcdc/record/wire"
)

// Conventions decide the form in which each type is published. The zero value gives Avro's exact types.
type Conventions struct {
	// Encoding matters since JSON without a schema has nothing but its text to explain it.
	Encoding string
	// Debezium is that connector's default mapping. It is the same in every encoding, and beats Micros.
	Debezium bool
	Micros   bool
	// Decimals is [wire.Digits] or [wire.Double], or else decimals go by the above.
	Decimals wire.Name
}

// Form gives the form of a field. t is its column's type, or zero if it is derived.
func (c Conventions) Form(f record.Field, t Type) wire.Form {
	switch {
	case t.Base == pgtype.NumericOID || t.Base == MoneyOID && !f.Array:
		return c.decimalForm(f, t)
	case c.Debezium:
		return debeziumForm(f, t)
	case c.Micros && f.Type == record.Timestamp && f.Refinement == record.Plain:
		return wire.Form{Name: wire.Micros}
	case c.Encoding != wire.Avro && t.Base == pgtype.Float4OID:
		return wire.Form{Name: wire.Widened}
	case c.Encoding != wire.PlainJSON:
	case f.Type == record.JSON:
		return wire.Form{Name: wire.Embedded}
	case f.Type == record.Timestamp || f.Refinement == record.Date || f.Refinement == record.Time:
		return wire.Form{Name: wire.ISO}
	}
	return wire.Form{}
}

func (c Conventions) decimalForm(f record.Field, t Type) wire.Form {
	const moneyDigits = 19
	precision, scale, fixed := t.Digits()
	precision, scale = precision-min(scale, 0), max(scale, 0)
	if t.Base == MoneyOID {
		precision, scale = moneyDigits, t.MoneyDecimals()
	}
	switch {
	case c.Decimals == wire.Double:
		return wire.Form{Name: wire.Double, Digits: precision, Scale: scale}
	case c.Debezium && c.Decimals == wire.Digits:
		return wire.Form{Name: wire.JavaDigits, Scale: scale}
	case c.Debezium && t.Base == MoneyOID:
		return wire.Form{Name: wire.Unscaled, Scale: scale}
	case c.Debezium && fixed:
		return wire.Form{Name: wire.Unscaled, Digits: precision, Scale: scale}
	case c.Debezium:
		return wire.Form{Name: wire.VariableScale}
	case f.Refinement == record.Decimal && (c.Encoding == wire.PlainJSON || c.Decimals == wire.Digits):
		return wire.Form{Name: wire.Digits}
	}
	return wire.Form{}
}

const int2vectorOID = 22

var (
	debeziumForms = map[uint32]wire.Name{
		pgtype.Int2OID: wire.Short, pgtype.Int4OID: wire.Integer, pgtype.Float4OID: wire.Real, pgtype.ByteaOID: wire.Binary,
		pgtype.DateOID: wire.Days, pgtype.TimetzOID: wire.ZonedTime, pgtype.IntervalOID: wire.Duration,
		pgtype.UUIDOID: wire.UUID, pgtype.XMLOID: wire.XML, pgtype.TSVectorOID: wire.Tsvector, int2vectorOID: wire.ShortVector,
		pgtype.PointOID: wire.Point, pgtype.CircleOID: wire.Circle, pgtype.LineOID: wire.Line, pgtype.BoxOID: wire.Box,
		pgtype.LsegOID: wire.Segment, pgtype.PathOID: wire.Path, pgtype.PolygonOID: wire.Polygon,
	}
	debeziumClocks = map[uint32]wire.Name{pgtype.TimeOID: wire.Time, pgtype.TimestampOID: wire.Timestamp, pgtype.TimestamptzOID: wire.ZonedTimestamp}
	// The types of extensions have no fixed OIDs, and are known by the names of their forms.
	extensionForms = []wire.Name{wire.Hstore, wire.Ltree, wire.Geometry, wire.Geography, wire.Vector, wire.HalfVector}
)

func debeziumForm(f record.Field, t Type) wire.Form {
	const maxDecimals = 6
	name, modifier := wire.Name(strings.TrimSuffix(t.Cast[strings.LastIndexByte(t.Cast, '.')+1:], "[]")), int(t.BaseModifier)
	switch {
	case debeziumForms[t.Base] != "":
		return wire.Form{Name: debeziumForms[t.Base]}
	case debeziumClocks[t.Base] != "" && modifier >= 0:
		return wire.Form{Name: debeziumClocks[t.Base], Digits: modifier}
	case debeziumClocks[t.Base] != "":
		return wire.Form{Name: debeziumClocks[t.Base], Digits: maxDecimals}
	case f.Type == record.Timestamp:
		return wire.Form{Name: wire.ZonedTimestamp, Digits: maxDecimals}
	case f.Type == record.JSON:
		return wire.Form{Name: wire.JSON}
	case t.Base == pgtype.BitOID || t.Base == pgtype.VarbitOID:
		return bitsForm(t.Base == pgtype.BitOID, modifier)
	case t.IsEnum():
		var labels []string
		for _, oid := range slices.Sorted(maps.Keys(t.Labels)) {
			labels = append(labels, t.Labels[oid])
		}
		return wire.Form{Name: wire.Enum, Labels: strings.Join(labels, ",")}
	case t.Members == "" && slices.Contains(extensionForms, name):
		return wire.Form{Name: name}
	}
	return wire.Form{}
}

func bitsForm(fixed bool, length int) wire.Form {
	switch {
	case length == 1:
		return wire.Form{Name: wire.Bit}
	case length < 0:
		return wire.Form{Name: wire.VariableBits, Digits: math.MaxInt32}
	case fixed:
		return wire.Form{Name: wire.Bits, Digits: length}
	}
	return wire.Form{Name: wire.VariableBits, Digits: length}
}

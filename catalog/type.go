package catalog

import (
	"github.com/jackc/pgx/v5/pgtype"

	"pgcdc/record"
)

// MoneyOID is the type money, which pgtype does not name.
const MoneyOID = 790

// Type is a column's type, with any domains resolved to their base type.
type Type struct {
	// OID and Modifier are as declared, which is how the stream names a type.
	OID      uint32 `json:"oid"`
	Modifier int32  `json:"modifier"`
	Name     string `json:"name"`

	// Base is the type under any domains. For an array, it is its elements'.
	Base         uint32 `json:"base"`
	BaseModifier int32  `json:"base_modifier"`
	// Delimiter separates the elements of an array, and is 0 for other types.
	Delimiter byte `json:"delimiter,omitempty"`

	// Cast is the SQL name of the type under any domains, with no modifier,
	// and Namespace the schema in which its operators are found. A type in a
	// schema that the role may not use is cast to text.
	Cast      string `json:"cast"`
	Namespace string `json:"namespace,omitempty"`

	// Labels and Members are the parts of enums and composites anywhere inside
	// the type. They decide how stored values print.
	Labels  map[uint32]string `json:"labels,omitempty"`
	Members string            `json:"members,omitempty"`

	// MoneyShift is how many more decimals than two the database's currency has. It is
	// 0 unless Base is money.
	MoneyShift int `json:"money_shift,omitempty"`
}

var mappedTypes = map[uint32]record.Field{
	pgtype.BoolOID:        {Type: record.Bool},
	pgtype.ByteaOID:       {Type: record.Bytes},
	pgtype.Int2OID:        {Type: record.Int64},
	pgtype.Int4OID:        {Type: record.Int64},
	pgtype.Int8OID:        {Type: record.Int64},
	pgtype.OIDOID:         {Type: record.Int64},
	pgtype.Float4OID:      {Type: record.Float64},
	pgtype.Float8OID:      {Type: record.Float64},
	pgtype.TimestamptzOID: {Type: record.Timestamp},
	pgtype.TimestampOID:   {Type: record.Timestamp, Refinement: record.Local},
	pgtype.DateOID:        {Type: record.Int64, Refinement: record.Date},
	pgtype.TimeOID:        {Type: record.Int64, Refinement: record.Time},
	pgtype.UUIDOID:        {Type: record.String, Refinement: record.UUID},
	pgtype.JSONOID:        {Type: record.JSON},
	pgtype.JSONBOID:       {Type: record.JSON},
}

// Field maps the type to a nullable field. Widening a type never changes its
// field, which is why integers are all 64 bits and decimals all 38 digits.
func (t Type) Field(name string) record.Field {
	f, mapped := mappedTypes[t.Base]
	if precision, scale, ok := t.Digits(); ok && max(precision-min(scale, 0), scale) <= record.MaxDecimalDigits {
		f, mapped = record.Field{Type: record.String, Refinement: record.Decimal, Scale: max(scale, 0)}, true
	}
	array := t.Delimiter != 0
	if !mapped || array && !typedInArrays(f) {
		f = record.Field{Type: record.String}
	}
	f.Name, f.Nullable, f.Array = name, true, array
	return f
}

// Common sinks fail on arrays of decimals and annotated times.
func typedInArrays(f record.Field) bool {
	return f.Type != record.Timestamp && f.Type != record.Bytes &&
		f.Refinement != record.Decimal && f.Refinement != record.Time
}

const modifierOffset = 4

// Digits returns the precision and scale of a numeric that declares them.
func (t Type) Digits() (precision, scale int, ok bool) {
	if t.Base != pgtype.NumericOID || t.BaseModifier < modifierOffset {
		return 0, 0, false
	}
	packed := int(t.BaseModifier - modifierOffset)
	// The scale is a signed number of eleven bits.
	return packed >> 16, (packed&0x7ff ^ 0x400) - 0x400, true
}

// Length returns the most characters that a varchar or char declares.
func (t Type) Length() (characters int, ok bool) {
	limited := t.Base == pgtype.VarcharOID || t.Base == pgtype.BPCharOID
	return int(t.BaseModifier - modifierOffset), limited && t.BaseModifier >= modifierOffset
}

// MoneyDecimals is the number of decimals of money in the database's currency.
func (t Type) MoneyDecimals() int { return 2 + t.MoneyShift }

// IsEnum reports whether the type is an enum, or an array of one.
func (t Type) IsEnum() bool { return len(t.Labels) > 0 && t.Members == "" }

// printsLike reports whether a value stored under the earlier type still has
// the same text, given that nothing rewrote it.
func (t Type) printsLike(earlier Type) bool {
	for oid, label := range earlier.Labels {
		if t.Labels[oid] != label {
			return false
		}
	}
	return t.Members == earlier.Members && t.MoneyShift == earlier.MoneyShift && storedAlike(t.Base, earlier.Base)
}

func storedAlike(a, b uint32) bool {
	isText := func(oid uint32) bool { return oid == pgtype.TextOID || oid == pgtype.VarcharOID }
	return a == b || isText(a) && isText(b)
}

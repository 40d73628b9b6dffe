package decode

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5/pgtype"

	"pgcdc/catalog"
	"pgcdc/record"
)

// Settings returns the session settings under which values print as this
// package expects, whatever the server's defaults are.
func Settings() map[string]string {
	return map[string]string{
		"DateStyle":          "ISO",
		"TimeZone":           "UTC",
		"IntervalStyle":      "iso_8601",
		"extra_float_digits": "3",
		"bytea_output":       "hex",
		"search_path":        "pg_catalog",
		"client_encoding":    "UTF8",
		"lc_monetary":        "C",
	}
}

// parser reads one value into a cell whose bytes the batch owns, and reports
// whether the text was valid.
type parser func(b *record.Batch, text []byte, into *record.Cell) bool

var parsers = map[uint32]parser{
	pgtype.BoolOID:        parseBool,
	pgtype.ByteaOID:       parseBytea,
	pgtype.Int2OID:        parseInt,
	pgtype.Int4OID:        parseInt,
	pgtype.Int8OID:        parseInt,
	pgtype.OIDOID:         parseInt,
	pgtype.Float4OID:      floatParser(32),
	pgtype.Float8OID:      floatParser(64),
	pgtype.TimestamptzOID: timestampParser("+00"),
	pgtype.TimestampOID:   timestampParser(""),
	pgtype.DateOID:        parseDate,
	pgtype.TimeOID:        parseTime,
	pgtype.QCharOID:       parseChar,
	catalog.MoneyOID:      parseMoney,
}

func parserOf(t catalog.Type) parser {
	f := t.Field("")
	parse := parsers[t.Base]
	switch {
	case t.MoneyShift != 0:
		return moneyParser(t)
	case f.Refinement == record.Decimal:
		parse = parseDecimal
	case parse == nil || f.Array && f.Type == record.String:
		parse = parseText
	}
	if f.Array {
		return arrayParser(parse, t.Delimiter)
	}
	return parse
}

func parseText(b *record.Batch, text []byte, into *record.Cell) bool {
	*into = record.BytesCell(b.Keep(text))
	return true
}

func parseBool(_ *record.Batch, text []byte, into *record.Cell) bool {
	*into = record.BoolCell(string(text) == "t")
	return into.Bool() || string(text) == "f"
}

func parseInt(_ *record.Batch, text []byte, into *record.Cell) bool {
	const safeDigits = 18
	if n, ok := number(text); ok && len(text) <= safeDigits {
		*into = record.IntCell(n)
		return true
	}
	n, err := strconv.ParseInt(string(text), 10, 64)
	*into = record.IntCell(n)
	return err == nil
}

// number reads unsigned digits, without a check for overflow.
func number(digits []byte) (n int64, ok bool) {
	for _, c := range digits {
		if c-'0' > 9 {
			return 0, false
		}
		n = n*10 + int64(c-'0')
	}
	return n, len(digits) > 0
}

// floatParser reads a real at its own width, so that it widens as it does in Postgres.
func floatParser(bits int) parser {
	return func(_ *record.Batch, text []byte, into *record.Cell) bool {
		f, err := strconv.ParseFloat(string(text), bits)
		*into = record.FloatCell(f)
		return err == nil
	}
}

func parseDecimal(b *record.Batch, text []byte, into *record.Cell) bool {
	if string(text) == "NaN" {
		*into = record.NullCell().WithExact(b.Keep(text))
		return true
	}
	integer, fraction, hasPoint := bytes.Cut(bytes.TrimPrefix(text, []byte("-")), []byte("."))
	_, integerOK := number(integer)
	_, fractionOK := number(fraction)
	return integerOK && fractionOK == hasPoint && parseText(b, text, into)
}

func parseBytea(b *record.Batch, text []byte, into *record.Cell) bool {
	digits, ok := bytes.CutPrefix(text, []byte(`\x`))
	data := b.Keep(digits[:len(digits)/2])
	_, err := hex.Decode(data, digits)
	*into = record.BytesCell(data)
	return ok && err == nil
}

// parseChar escapes a high byte as Postgres does from 15 on; 14 sends it raw,
// which is not UTF-8.
func parseChar(b *record.Batch, text []byte, into *record.Cell) bool {
	if len(text) == 1 && text[0] >= 0x80 {
		text = fmt.Appendf(nil, `\%03o`, text[0])
	}
	return parseText(b, text, into)
}

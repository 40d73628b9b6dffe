package decode

import (
	"bytes"
	"regexp"
	"strings"

	"pgcdc/catalog"
	"pgcdc/record"
)

// Postgres stores money as a count of the currency's smallest unit. Under the locale C it
// prints that count with two decimals, so for another currency the point has to be moved.
const printedDecimals = 2

var (
	printedAmount = regexp.MustCompile(`-?\$[\d,]+\.\d\d`)
	plainAmount   = regexp.MustCompile(`-?\d+(\.\d+)?`)
)

// parseMoney turns -$1,234.50 into -1234.50.
func parseMoney(b *record.Batch, text []byte, into *record.Cell) bool {
	digits := b.Keep(text)[:0]
	for _, c := range text {
		if c != '$' && c != ',' {
			digits = append(digits, c)
		}
	}
	return parseDecimal(b, digits, into)
}

// moneyParser is for a currency that does not have two decimals, and for arrays of it.
func moneyParser(t catalog.Type) parser {
	decimals := t.MoneyDecimals()
	if t.Delimiter == 0 {
		return func(b *record.Batch, text []byte, into *record.Cell) bool {
			var scratch [32]byte
			return bytes.IndexByte(text, '$') >= 0 && parseDecimal(b, appendAmount(scratch[:0], text, decimals), into)
		}
	}
	parseArray := arrayParser(parseText, t.Delimiter)
	return func(b *record.Batch, text []byte, into *record.Cell) bool {
		return parseArray(b, printedAmount.ReplaceAllFunc(text, func(amount []byte) []byte { return appendAmount(nil, amount, decimals) }), into)
	}
}

// appendAmount appends the sign and the digits of an amount, with the point before the last decimals.
func appendAmount(out, amount []byte, decimals int) []byte {
	if bytes.HasPrefix(amount, []byte("-")) {
		out = append(out, '-')
	}
	var scratch [32]byte
	digits := append(scratch[:0], "00000000000"[:decimals+1]...) // Postgres allows ten decimals
	for _, c := range amount {
		if '0' <= c && c <= '9' {
			digits = append(digits, c)
		}
	}
	for len(digits) > decimals+1 && digits[0] == '0' {
		digits = digits[1:]
	}
	point := len(digits) - decimals
	out = append(out, digits[:point]...)
	if decimals > 0 {
		out = append(append(out, '.'), digits[point:]...)
	}
	return out
}

// Input gives the text that Postgres reads, under [Settings], as the value that a field
// prints as text. Text that Postgres printed is returned as it is.
func Input(t catalog.Type, text string) string {
	if t.MoneyShift == 0 || strings.Contains(text, "$") {
		return text
	}
	start := strings.IndexByte(text, '{') + 1 // after an array's bounds
	return text[:start] + plainAmount.ReplaceAllStringFunc(text[start:], func(amount string) string {
		integer, fraction, _ := strings.Cut(amount, ".")
		if len(fraction) > t.MoneyDecimals() {
			return amount // it was published before the currency was known
		}
		units := integer + fraction + strings.Repeat("0", t.MoneyDecimals()-len(fraction))
		return string(appendAmount(nil, []byte(units), printedDecimals))
	})
}

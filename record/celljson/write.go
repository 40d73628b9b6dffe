// Package celljson is the one place where a cell becomes JSON, and JSON a cell.
//
// encoding/json would need every value boxed, and escapes text in another way than Kafka
// Connect, which a key's bytes have to match.
package celljson

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"pgcdc/record"
)

// Append appends a cell that is no array. A Timestamp is its number, Bytes are base64, and a
// JSON document is a string. A cell without a value is null.
func Append(dst []byte, t record.Type, c record.Cell) []byte {
	if !c.HasValue() {
		return append(dst, "null"...)
	}
	switch t {
	case record.Int64, record.Timestamp:
		return strconv.AppendInt(dst, c.Int(), 10)
	case record.Float64:
		return AppendFloat(dst, c.Float(), 64)
	case record.Bool:
		return strconv.AppendBool(dst, c.Bool())
	case record.Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), c.Bytes()), '"')
	default:
		return AppendString(dst, c.Bytes())
	}
}

// AppendFloat appends a float of 32 or 64 bits as Java prints it, so that no reader takes it
// for an integer. NaN and the infinities are strings.
func AppendFloat(dst []byte, f float64, bits int) []byte {
	switch {
	case math.IsNaN(f):
		return append(dst, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	}
	start, exponent := len(dst), 0
	if size := math.Abs(f); size == 0 || size >= 1e-3 && size < 1e7 {
		dst = strconv.AppendFloat(dst, f, 'f', -1, bits)
	} else {
		dst = strconv.AppendFloat(dst, f, 'E', -1, bits)
		at := bytes.LastIndexByte(dst, 'E')
		exponent, _ = strconv.Atoi(string(dst[at+1:])) // it has just been written
		dst = dst[:at]
	}
	if bytes.IndexByte(dst[start:], '.') < 0 {
		dst = append(dst, ".0"...)
	}
	if exponent != 0 {
		dst = strconv.AppendInt(append(dst, 'E'), int64(exponent), 10)
	}
	return dst
}

// escapes has the text for each byte that a string cannot hold.
var escapes = func() (e [256]string) {
	for c := range ' ' {
		e[c] = fmt.Sprintf(`\u%04X`, c)
	}
	e['"'], e['\\'], e['\b'], e['\f'], e['\n'], e['\r'], e['\t'] = `\"`, `\\`, `\b`, `\f`, `\n`, `\r`, `\t`
	return e
}()

// AppendString appends UTF-8 text in quotes. It escapes only what it has to.
func AppendString[T string | []byte](dst []byte, text T) []byte {
	dst = append(dst, '"')
	done := 0
	for i := range len(text) {
		if c := text[i]; c < ' ' || c == '"' || c == '\\' {
			dst, done = append(append(dst, text[done:i]...), escapes[c]...), i+1
		}
	}
	return append(append(dst, text[done:]...), '"')
}

// EscapeSurrogates rewrites the JSON from an offset on as Kafka Connect does: a character
// past U+FFFF becomes two escapes.
func EscapeSurrogates(text []byte, from int) []byte {
	const firstOfFourBytes = 0xF0
	for from < len(text) && text[from] < firstOfFourBytes {
		from++
	}
	rest := string(text[from:])
	text = text[:from]
	for _, r := range rest {
		if high, low := utf16.EncodeRune(r); high != utf8.RuneError {
			text = fmt.Appendf(text, `\u%04X\u%04X`, high, low)
		} else {
			text = utf8.AppendRune(text, r)
		}
	}
	return text
}

// Close ends an object or an array whose every member is followed by a comma.
func Close(dst []byte, bracket byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, bracket)
}

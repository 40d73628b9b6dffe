package spill

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"pgcdc/record"
)

// An encoder writes the lines of one version.
type encoder struct {
	schema *record.Schema
	index  int    // in the manifest
	prefix []byte // of every line
}

func newEncoder(id versionID, schema *record.Schema, index int) *encoder {
	prefix := appendString([]byte(`{"table":`), id.table)
	return &encoder{schema, index, fmt.Appendf(prefix, `,"version":%d,"op":"`, id.version)}
}

func (e *encoder) appendLine(dst []byte, c *record.Change) ([]byte, error) {
	if c.Position.Ordinal < 0 {
		return nil, errors.New("its ordinal is negative")
	}
	dst = append(append(dst, e.prefix...), byte(c.Op))
	dst = c.Position.Append(append(dst, `","position":"`...))
	// An LSN is formatted as a position without its ordinal.
	dst = record.Position{Commit: c.LSN}.Append(append(dst, `","lsn":"`...))
	dst = strconv.AppendUint(append(dst[:len(dst)-len(":0")], `","xid":`...), uint64(c.XID), 10)
	dst = instants.append(append(dst, `,"commit_time":`...), c.CommitTime)
	if c.KeyOnly {
		dst = append(dst, `,"key_only":true`...)
	}
	dst = e.appendRow(dst, `,"before":{`, c.Before)
	dst = e.appendRow(dst, `,"after":{`, c.After)
	if !utf8.Valid(dst) {
		return nil, errors.New("a name or an exact text is not UTF-8")
	}
	return append(dst, "}\n"...), nil
}

func (e *encoder) appendRow(dst []byte, opening string, row record.Row) []byte {
	if !row.Exists() {
		return dst
	}
	dst = append(dst, opening...)
	for i, cell := range row.Cells() {
		_, inexact := cell.Exact()
		if cell.Sent() || cell.Reread() || inexact {
			f := e.schema.Field(i)
			dst = append(appendCell(append(appendString(dst, f.Name), ':'), f, cell), ',')
		}
	}
	return closeWith(dst, '}')
}

// closeWith ends an object or array whose every member is followed by a comma.
func closeWith(dst []byte, bracket byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, bracket)
}

func appendCell(dst []byte, f record.Field, c record.Cell) []byte {
	if !c.Marked() {
		return appendValue(dst, f, c)
	}
	dst = append(dst, '{')
	if text, inexact := c.Exact(); inexact {
		dst = append(appendString(append(dst, `"exact":`...), text), ',')
		c = c.WithExact(nil) // the text is not the stand-in's value
	}
	if c.Reread() {
		dst = append(dst, `"reread":true,`...)
	}
	if c.Sent() {
		dst = appendValue(append(dst, `"value":`...), f, c)
	}
	return closeWith(dst, '}')
}

func appendValue(dst []byte, f record.Field, c record.Cell) []byte {
	switch {
	case c.IsNull():
		return append(dst, "null"...)
	case f.Array:
		dst = append(dst, '[')
		for element := range c.Elements() {
			dst = append(appendCell(dst, f.Element(), element), ',')
		}
		return closeWith(dst, ']')
	case clockOf(f) != nil:
		return clockOf(f).append(dst, c.Int())
	}
	switch f.Type {
	case record.Int64:
		return strconv.AppendInt(dst, c.Int(), 10)
	case record.Float64:
		return appendFloat(dst, c.Float())
	case record.Bool:
		return strconv.AppendBool(dst, c.Bool())
	case record.Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), c.Bytes()), '"')
	default:
		return appendString(dst, c.Bytes())
	}
}

func appendFloat(dst []byte, f float64) []byte {
	switch bits := math.Float64bits(f); {
	case math.IsInf(f, 1):
		return append(dst, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(dst, `"-Infinity"`...)
	case bits == math.Float64bits(math.NaN()):
		return append(dst, `"NaN"`...)
	case math.IsNaN(f):
		// A NaN's bits are kept, because they reach Avro and so are part of a key's bytes.
		return fmt.Appendf(dst, `"NaN:%x"`, bits)
	}
	return strconv.AppendFloat(dst, f, 'g', -1, 64)
}

func appendString[T string | []byte](dst []byte, text T) []byte {
	const hexDigits = "0123456789abcdef"
	dst = append(dst, '"')
	for i := range len(text) {
		switch c := text[i]; {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c == '\n':
			dst = append(dst, `\n`...)
		case c < ' ':
			dst = append(dst, '\\', 'u', '0', '0', hexDigits[c>>4], hexDigits[c&15])
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

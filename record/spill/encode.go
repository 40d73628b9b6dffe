package spill

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"pgcdc/record"
	"pgcdc/record/celljson"
)

// An encoder writes the lines of one version.
type encoder struct {
	schema *record.Schema
	index  int    // in the manifest
	prefix []byte // of every line
}

func newEncoder(id versionID, schema *record.Schema, index int) *encoder {
	prefix := celljson.AppendString([]byte(`{"table":`), id.table)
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
			dst = append(appendCell(append(celljson.AppendString(dst, f.Name), ':'), f, cell), ',')
		}
	}
	return celljson.Close(dst, '}')
}

func appendCell(dst []byte, f record.Field, c record.Cell) []byte {
	if !c.Marked() {
		return appendValue(dst, f, c)
	}
	dst = append(dst, '{')
	if text, inexact := c.Exact(); inexact {
		dst = append(celljson.AppendString(append(dst, `"exact":`...), text), ',')
		c = c.WithExact(nil) // the text is not the stand-in's value
	}
	if c.Reread() {
		dst = append(dst, `"reread":true,`...)
	}
	if c.Sent() {
		dst = appendValue(append(dst, `"value":`...), f, c)
	}
	return celljson.Close(dst, '}')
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
		return celljson.Close(dst, ']')
	case clockOf(f) != nil:
		return clockOf(f).append(dst, c.Int())
	case f.Type == record.Float64 && math.IsNaN(c.Float()) && !c.Equal(record.FloatCell(math.NaN())):
		// A NaN's bits are kept, because they reach Avro and so are part of a key's bytes.
		return fmt.Appendf(dst, `"NaN:%x"`, uint64(c.Int()))
	}
	return celljson.Append(dst, f.Type, c)
}

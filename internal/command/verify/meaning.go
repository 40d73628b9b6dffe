package verify

import (
	"encoding/json"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"pgcdc/catalog"
	"pgcdc/record"
)

// meaning normalizes the values of a published field (ours) and of a sink's column
// (theirs), so that equal values have equal text. The source can read that text.
type meaning struct {
	ours, theirs record.Field
	// These say how values are compared. real, padded and document hold if either side has such a type.
	number, real, padded, document bool
}

func meaningOf(f record.Field, from, to catalog.Type) meaning {
	m := meaning{ours: f, theirs: to.Field(f.Name)}
	either := func(oid uint32) bool { return from.Base == oid || to.Base == oid }
	m.number = f.Type == record.Int64 && f.Refinement == record.Plain || f.Type == record.Float64 || from.Base == pgtype.NumericOID || from.Base == catalog.MoneyOID
	m.real, m.padded, m.document = either(pgtype.Float4OID), either(pgtype.BPCharOID), f.Type == record.JSON || m.theirs.Type == record.JSON
	return m
}

// normalize gives the common text of a cell from either side. f is that side's field.
func (m meaning) normalize(f record.Field, c record.Cell) record.Cell {
	if _, inexact := c.Exact(); inexact {
		return record.BytesCell([]byte(f.Text(c)))
	}
	switch {
	case !c.HasValue():
		return c
	case f.Array && m.ours.Array && m.theirs.Array:
		var list []byte
		for element := range c.Elements() {
			list = record.AppendElement(list, m.normalize(f.Element(), element))
		}
		c, f = record.BytesCell(list), record.Field{Type: record.String, Array: true}
		fallthrough
	case f.Array:
		return record.BytesCell([]byte(f.Text(c)))
	}
	return record.BytesCell([]byte(m.text(f, c)))
}

func (m meaning) text(f record.Field, c record.Cell) string {
	text := f.Text(c)
	switch {
	case m.ours.Type == record.Timestamp || m.ours.Refinement == record.Date || m.ours.Refinement == record.Time:
		if n, ok := m.timeValue(f, c); ok {
			return m.ours.Element().Text(record.IntCell(n))
		}
	case m.number && f.Type == record.Float64 && !math.IsInf(c.Float(), 0):
		if value := c.Float(); m.real && float64(float32(value)) == value {
			return plainNumber(strconv.FormatFloat(value, 'f', -1, 32))
		}
		return plainNumber(strconv.FormatFloat(c.Float(), 'f', -1, 64))
	case m.number:
		return plainNumber(text)
	case m.ours.Type == record.Bool:
		if truth, err := strconv.ParseBool(text); err == nil {
			return strconv.FormatBool(truth)
		}
	case m.document:
		return plainDocument(text)
	case m.padded:
		return strings.TrimRight(text, " ")
	}
	return text
}

// timeValue gives a date or time in the unit of the published field. A sink may hold
// the published number or string as it is, and a local time there is taken as UTC.
func (m meaning) timeValue(f record.Field, c record.Cell) (n int64, ok bool) {
	micros := c.Int()
	switch {
	case f.Refinement == m.ours.Refinement && f.Type == m.ours.Type, f.Type == record.Int64 && f.Refinement == record.Plain:
		return c.Int(), true
	case f.Refinement == record.Date:
		micros *= record.MicrosPerDay
	case f.Type == record.String:
		instant, err := time.Parse(time.RFC3339Nano, string(c.Bytes()))
		if err != nil {
			return 0, false
		}
		micros = instant.UnixMicro()
	case f.Type != record.Timestamp:
		return 0, false
	}
	if m.ours.Refinement == record.Date {
		return micros / record.MicrosPerDay, micros%record.MicrosPerDay == 0
	}
	return micros, m.ours.Type == record.Timestamp
}

var fraction = regexp.MustCompile(`^-?\d+\.\d+$`)

func plainNumber(text string) string {
	if strings.HasSuffix(text, "0") && fraction.MatchString(text) {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	if text == "-0" {
		return "0"
	}
	return text
}

// plainDocument has no white space, and its keys in order.
func plainDocument(text string) string {
	var document any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if !json.Valid([]byte(text)) || decoder.Decode(&document) != nil {
		return text
	}
	plain, _ := json.Marshal(document) // it has just been decoded
	return string(plain)
}

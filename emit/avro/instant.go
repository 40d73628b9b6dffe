package avro

import (
	"fmt"
	"math"
	"strings"
	"time"

	"pgcdc/record"
)

const (
	afterYear    = "-01-02T15:04:05.000000Z"
	instantBytes = 4 + len(afterYear)
)

// appendInstant writes 2024-03-10T12:34:56.123456Z. A year outside 0 to 9999
// takes a sign, as in ISO 8601.
func appendInstant(dst []byte, cell record.Cell) []byte {
	if text, inexact := cell.Exact(); inexact {
		return appendText(dst, formatExact(string(text)))
	}
	t := time.UnixMicro(cell.Int()).UTC()
	year, month, day := t.Date()
	if year < 0 || year > 9999 {
		return appendText(dst, fmt.Sprintf("%+05d%s", year, t.Format(afterYear)))
	}
	hour, minute, second := t.Clock()
	micros := t.Nanosecond() / 1000
	dst = appendLong(dst, int64(instantBytes))
	dst = append(appendPair(appendPair(dst, year/100), year%100), '-')
	dst = append(appendPair(dst, int(month)), '-')
	dst = append(appendPair(dst, day), 'T')
	dst = append(appendPair(dst, hour), ':')
	dst = append(appendPair(dst, minute), ':')
	dst = append(appendPair(dst, second), '.')
	return append(appendPair(appendPair(appendPair(dst, micros/10000), micros/100%100), micros%100), 'Z')
}

func appendPair(dst []byte, n int) []byte { return append(dst, byte('0'+n/10), byte('0'+n%10)) }

// formatExact reformats Postgres's text of an instant that is outside a long's range.
func formatExact(text string) string {
	date, clock, finite := strings.Cut(strings.TrimSuffix(text, "+00"), " ")
	if !finite {
		return text
	}
	seconds, fraction, _ := strings.Cut(clock, ".")
	return "+" + date + "T" + seconds + "." + (fraction + "000000")[:6] + "Z"
}

func (f *field) parseInstant(text string) (record.Cell, bool) {
	for _, extreme := range f.extremes() {
		if extreme.text == text {
			return record.IntCell(extreme.standIn).WithExact([]byte(text)), true
		}
	}
	t, ok := record.ParseTime(text, time.RFC3339)
	if !t.Before(time.UnixMicro(math.MaxInt64)) {
		return record.IntCell(math.MaxInt64).WithExact([]byte(t.Format("2006-01-02 15:04:05.999999-07"))), ok
	}
	return record.IntCell(t.UnixMicro()), ok
}

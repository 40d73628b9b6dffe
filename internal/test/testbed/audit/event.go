// Package audit judges what pgcdc has published, by the documented wire format
// alone. It shares no code and no Kafka client with pgcdc, so that the two do
// not make the same mistake.
//
// A Reader turns a topic into events, CheckOrder counts their faults of
// delivery, and Compare holds the rows that they Fold to against a table.
package audit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Row holds values by column name. A value is nil, a bool, an int64, a float64,
// a string, a []byte or a []any of these. Decimals, dates, times and timestamps
// are strings that Postgres can read, such as "12.30" or "0044-03-15 BC".
type Row map[string]any

// Position is a change's place in the WAL.
type Position struct {
	LSN     uint64
	Ordinal int64
}

// Compare returns -1, 0 or +1 as p is before, at or after other.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.LSN, other.LSN), cmp.Compare(p.Ordinal, other.Ordinal))
}

func (p Position) String() string {
	return fmt.Sprintf("%X/%X:%d", p.LSN>>32, uint32(p.LSN), p.Ordinal)
}

// Event is one decoded Kafka record.
type Event struct {
	Partition  int32
	Partitions int // of the topic, when it was read
	Offset     int64
	Published  time.Time
	Headers    map[string]string

	RawKey     []byte // nil for a table without a key
	Key        Row
	KeyColumns []string // in schema order

	Tombstone     bool
	SchemaID      int      // of the value
	Op            string   // r, c, u, d or t; empty for a tombstone or a flat row
	Before, After Row      // a flat row is in After
	Columns       []string // of Before and After, in schema order
	Source        Row
	Transaction   *Block
	Position      Position
	SchemaVersion int

	// The markers name columns of After as "column", and of Before as "before.column".
	Exact       map[string]string
	Reread      []string
	Unavailable []string

	texts map[string]json.RawMessage
}

const beforePrefix = "before."

// String gives the event on one line, without its place:
//
//	c v1 id=1 note="two words" tags=[a,NULL] total=NULL exact:total=NaN
//	u v1 id=1 note=NULL tags=[] total=1.50 unavailable:note
//	d v1 id=1 note=NULL tags=NULL total=NULL
//	tombstone id=1
//
// A delete shows Before, and a flat row begins with "row".
func (e Event) String() string {
	if e.Tombstone {
		return strings.Join(e.Key.appendWords([]string{"tombstone"}, e.KeyColumns), " ")
	}
	row := e.After
	if e.Op == "d" {
		row = e.Before
	}
	words := row.appendWords([]string{cmp.Or(e.Op, "row"), "v" + strconv.Itoa(e.SchemaVersion)}, e.Columns)
	for _, column := range slices.Sorted(maps.Keys(e.Exact)) {
		words = append(words, "exact:"+column+"="+display(e.Exact[column]))
	}
	if len(e.Reread) > 0 {
		words = append(words, "reread:"+strings.Join(e.Reread, ","))
	}
	if len(e.Unavailable) > 0 {
		words = append(words, "unavailable:"+strings.Join(e.Unavailable, ","))
	}
	return strings.Join(words, " ")
}

// describe names the event in a report.
func (e Event) describe() string {
	return fmt.Sprintf("partition %d offset %d at %s: %.300s", e.Partition, e.Offset, e.Position, e.String())
}

// value returns a column of After, or of Before, as exactly as the event has it.
func (e Event) value(column string, before bool) (value any, exact bool) {
	row, marker := e.After, column
	if before {
		row, marker = e.Before, beforePrefix+column
	}
	if text, ok := e.Exact[marker]; ok {
		return text, true
	}
	return row[column], false
}

func (r Row) appendWords(words, columns []string) []string {
	for _, column := range columns {
		if value, ok := r[column]; ok {
			words = append(words, column+"="+display(value))
		}
	}
	return words
}

// display quotes a string only where it could be misread.
func display(value any) string {
	switch value := value.(type) {
	case nil:
		return "NULL"
	case string:
		unclear := func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }
		if value == "" || value == "NULL" || value[0] == '"' || strings.ContainsFunc(value, unclear) {
			return strconv.Quote(value)
		}
		return value
	case []any:
		elements := make([]string, len(value))
		for i, element := range value {
			elements[i] = display(element)
			if text, ok := element.(string); ok && strings.Contains(text, ",") {
				elements[i] = strconv.Quote(text)
			}
		}
		return "[" + strings.Join(elements, ",") + "]"
	default:
		return literal(value, ",")
	}
}

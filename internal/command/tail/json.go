package tail

import (
	"bytes"
	"encoding/json"
	"math"
	"strings"
	"time"

	"pgcdc/record"
)

type eventJSON struct {
	Table         string            `json:"table"`
	Op            record.Op         `json:"op"`
	Position      record.Position   `json:"position"`
	Time          time.Time         `json:"time"`
	SchemaVersion int               `json:"schema_version"`
	Key           object            `json:"key"`
	Before        object            `json:"before"`
	After         object            `json:"after"`
	Exact         map[string]string `json:"exact,omitempty"`
	Reread        []string          `json:"reread,omitempty"`
	Unavailable   []string          `json:"unavailable,omitempty"`
	Topic         string            `json:"topic"`
	Partition     int               `json:"partition"`
	Offset        int64             `json:"offset"`
}

// JSON is the event in a form that marshals with no value rounded.
func (e *Event) JSON() any {
	j := &eventJSON{
		Table: e.Table.String(), Op: e.Op, Position: e.Position, Time: e.Time(), SchemaVersion: e.Version,
		Key: objectOf(e.Row(), true), Before: objectOf(e.Before, e.KeyOnly), After: objectOf(e.After, false),
		Exact: map[string]string{}, Topic: e.Topic, Partition: e.Partition, Offset: e.Offset,
	}
	j.mark(e.Before, "before.")
	j.mark(e.After, "")
	return j
}

func (j *eventJSON) mark(row record.Row, prefix string) {
	for i, cell := range row.Cells() {
		name := prefix + row.Schema().Field(i).Name
		if text, inexact := cell.Exact(); inexact {
			j.Exact[name] = string(text)
		}
		if cell.Reread() {
			j.Reread = append(j.Reread, name)
		}
		if !cell.Sent() {
			j.Unavailable = append(j.Unavailable, name)
		}
	}
}

// object is a JSON object that keeps the order of its members.
type object []member

type member struct {
	name  string
	value any
}

func objectOf(row record.Row, keyOnly bool) (o object) {
	for i, cell := range row.Cells() {
		if f := row.Schema().Field(i); !keyOnly || isKey(f) {
			o = append(o, member{f.Name, valueOf(f, cell)})
		}
	}
	return o
}

func (o object) MarshalJSON() ([]byte, error) {
	if o == nil {
		return []byte("null"), nil
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	separator := byte('{')
	for _, m := range o {
		for _, part := range []any{m.name, m.value} {
			text.WriteByte(separator)
			if err := encoder.Encode(part); err != nil {
				return nil, err
			}
			separator = ':'
		}
		separator = ','
	}
	return append(text.Bytes(), '}'), nil
}

// valueOf gives Postgres's text of whatever JSON cannot hold exactly. That
// includes a document, whose null is not SQL's.
func valueOf(f record.Field, cell record.Cell) any {
	switch _, inexact := cell.Exact(); {
	case inexact:
	case !cell.HasValue():
		return nil
	case f.Array:
		values := []any{}
		for element := range cell.Elements() {
			values = append(values, valueOf(f.Element(), element))
		}
		return values
	case f.Type == record.Bool, f.Type == record.Int64 && f.Refinement == record.Plain,
		f.Type == record.Float64 && !math.IsNaN(cell.Float()) && !math.IsInf(cell.Float(), 0):
		return f.Value(cell)
	}
	return textOf(f, cell)
}

// textOf formats timestamps as ISO 8601 does, which Postgres also reads.
func textOf(f record.Field, cell record.Cell) string {
	text := f.Text(cell)
	if _, inexact := cell.Exact(); f.Type == record.Timestamp && !f.Array && !inexact {
		return strings.Replace(strings.Replace(text, " ", "T", 1), "+00", "Z", 1)
	}
	return text
}

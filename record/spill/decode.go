package spill

import (
	"bytes"
	"encoding"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"pgcdc/record"
)

// A line is a change whose rows are still text, since they need its version.
type line struct {
	id            versionID
	change        record.Change
	before, after []byte
}

// parse keeps slices of text.
func (l *line) parse(text []byte) error {
	text = bytes.TrimSpace(text)
	if !json.Valid(text) || !utf8.Valid(text) || text[0] != '{' {
		return errors.New("not a JSON object")
	}
	*l = line{}
	for name, value := range members(text) {
		if !l.set(string(name), value) {
			return fmt.Errorf("%q is unknown or has a wrong value", name)
		}
	}
	return nil
}

func (l *line) set(name string, value []byte) (ok bool) {
	c := &l.change
	switch name {
	case "table":
		text, ok := unquote(value)
		l.id.table = string(text)
		return ok
	case "version":
		n, ok := parseInt(value)
		l.id.version = int(n)
		return ok
	case "op":
		return parseText(value, &c.Op)
	case "position":
		return parseText(value, &c.Position)
	case "lsn":
		return parseText(value, &c.LSN)
	case "xid":
		n, ok := parseInt(value)
		c.XID = uint32(n)
		return ok && int64(c.XID) == n
	case "commit_time":
		c.CommitTime, ok = instants.parse(value)
	case "key_only":
		c.KeyOnly, ok = parseBool(value)
	case "before":
		l.before, ok = value, value[0] == '{'
	case "after":
		l.after, ok = value, value[0] == '{'
	}
	return ok
}

func parseText(value []byte, into encoding.TextUnmarshaler) bool {
	text, ok := unquote(value)
	return ok && into.UnmarshalText(text) == nil
}

// appendTo adds the change to a batch of its version, in the batch's own memory.
func (l *line) appendTo(b *record.Batch) (err error) {
	if l.change.Before, err = parseRow(b, l.before); err != nil {
		return err
	}
	if l.change.After, err = parseRow(b, l.after); err != nil {
		return err
	}
	b.Changes = append(b.Changes, l.change)
	// Unwrapping drops the row's number, which would always be 0.
	return errors.Unwrap(record.ValidateBatch(&record.Batch{Schema: b.Schema, Changes: b.Changes[len(b.Changes)-1:]}))
}

func parseRow(b *record.Batch, object []byte) (record.Row, error) {
	if object == nil {
		return record.Row{}, nil
	}
	row := b.NewRow()
	for name, value := range members(object) {
		i := b.Schema.IndexOf(string(name))
		if i < 0 || row.Cells()[i].Sent() {
			return record.Row{}, fmt.Errorf("column %q is unknown or given twice", name)
		}
		var ok bool
		if row.Cells()[i], ok = parseCell(b, b.Schema.Field(i), value); !ok {
			return record.Row{}, fmt.Errorf("column %q: the value is not a valid %s", name, b.Schema.Field(i).TypeName())
		}
	}
	return row, nil
}

func parseCell(b *record.Batch, f record.Field, value []byte) (c record.Cell, ok bool) {
	if value[0] != '{' {
		return parseValue(b, f, value)
	}
	var exact []byte
	var reread bool
	for name, member := range members(value) {
		switch string(name) {
		case "value":
			c, ok = parseValue(b, f, member)
		case "exact":
			exact, ok = unquote(member)
		case "reread":
			reread, ok = parseBool(member)
		default:
			ok = false
		}
		if !ok {
			break
		}
	}
	if exact != nil {
		c = c.WithExact(b.Keep(exact))
	}
	if reread {
		c = c.AsReread()
	}
	return c, ok
}

func parseValue(b *record.Batch, f record.Field, value []byte) (c record.Cell, ok bool) {
	switch {
	case value[0] == 'n':
		return record.NullCell(), true
	case f.Array:
		return parseArray(b, f.Element(), value)
	case clockOf(f) != nil:
		n, ok := clockOf(f).parse(value)
		return record.IntCell(n), ok
	}
	switch f.Type {
	case record.Int64:
		n, ok := parseInt(value)
		return record.IntCell(n), ok
	case record.Float64:
		n, ok := parseFloat(value)
		return record.FloatCell(n), ok
	case record.Bool:
		truth, ok := parseBool(value)
		return record.BoolCell(truth), ok
	case record.Bytes:
		text, ok := unquote(value)
		data, err := base64.StdEncoding.AppendDecode(nil, text)
		return record.BytesCell(data), ok && err == nil
	default:
		text, ok := unquote(value)
		return record.BytesCell(b.Keep(text)), ok
	}
}

func parseArray(b *record.Batch, element record.Field, value []byte) (c record.Cell, ok bool) {
	if value[0] != '[' {
		return record.Cell{}, false
	}
	var list []byte
	for item := range items(value) {
		if c, ok = parseCell(b, element, item); !ok {
			return record.Cell{}, false
		}
		list = record.AppendElement(list, c)
	}
	return record.BytesCell(list), true
}

func parseFloat(value []byte) (f float64, ok bool) {
	text, quoted := unquote(value)
	if !quoted {
		text = value
	}
	if digits, ok := bytes.CutPrefix(text, []byte("NaN:")); ok {
		bits, err := strconv.ParseUint(string(digits), 16, 64)
		f = math.Float64frombits(bits)
		return f, err == nil && math.IsNaN(f)
	}
	f, err := strconv.ParseFloat(string(text), 64)
	return f, err == nil && quoted == (math.IsNaN(f) || math.IsInf(f, 0))
}

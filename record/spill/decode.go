package spill

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"pgcdc/record"
	"pgcdc/record/celljson"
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
	for name, value := range celljson.Members(text) {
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
		text, ok := celljson.Unquote(value)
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
	text, ok := celljson.Unquote(value)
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
	for name, value := range celljson.Members(object) {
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
	for name, member := range celljson.Members(value) {
		switch string(name) {
		case "value":
			c, ok = parseValue(b, f, member)
		case "exact":
			exact, ok = celljson.Unquote(member)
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
	if digits, odd := bytes.CutPrefix(value, []byte(`"NaN:`)); odd && f.Type == record.Float64 {
		bits, err := strconv.ParseUint(string(digits[:len(digits)-1]), 16, 64)
		return record.IntCell(int64(bits)), err == nil && math.IsNaN(math.Float64frombits(bits))
	}
	if c, ok = celljson.Parse(f.Type, value); len(c.Bytes()) > 0 {
		c = record.BytesCell(b.Keep(c.Bytes()))
	}
	return c, ok
}

func parseArray(b *record.Batch, element record.Field, value []byte) (c record.Cell, ok bool) {
	if value[0] != '[' {
		return record.Cell{}, false
	}
	var list []byte
	for item := range celljson.Items(value) {
		if c, ok = parseCell(b, element, item); !ok {
			return record.Cell{}, false
		}
		list = record.AppendElement(list, c)
	}
	return record.BytesCell(list), true
}

func parseInt(value []byte) (n int64, ok bool) {
	c, ok := celljson.Parse(record.Int64, value)
	return c.Int(), ok && c.HasValue()
}

func parseBool(value []byte) (b, ok bool) {
	c, ok := celljson.Parse(record.Bool, value)
	return c.Bool(), ok && c.HasValue()
}

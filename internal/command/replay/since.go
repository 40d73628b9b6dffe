package replay

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/internal/mapping"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// Since asks for the rows whose column is at or after a value.
type Since struct{ Column, Value string }

// ParseSince reads COLUMN=VALUE.
func ParseSince(text string) (*Since, error) {
	column, value, ok := strings.Cut(text, "=")
	column = strings.TrimSpace(column)
	if !ok || column == "" {
		return nil, fault.Advise(fmt.Errorf("--since %q is not COLUMN=VALUE", text), "write it like updated_at=2026-12-31T09:00:00Z")
	}
	return &Since{column, value}, nil
}

// filter keeps the rows that --since asks for, comparing as a poll's cursor does. With no
// bounds it keeps every row.
type filter struct {
	bounds map[*catalog.Version]bound
	nulls  map[record.Table]int64
}

// bound is the least cursor that passes. field is -1 for a version without the column.
type bound struct {
	field int
	least record.Cursor
}

func newFilter(since *Since, c *contents) (*filter, error) {
	f := &filter{map[*catalog.Version]bound{}, map[record.Table]int64{}}
	if since == nil {
		return f, nil
	}
	for _, name := range c.tables() {
		found := false
		names := namesOf(since.Column, c.histories[name])
		for _, v := range c.histories[name] {
			b, err := boundOf(v, names, since.Value)
			if err != nil {
				return nil, fault.Advise(fmt.Errorf("--since on table %s: %w", name, err), "correct the column or the value")
			}
			f.bounds[v], found = b, found || b.field >= 0
		}
		if !found {
			return nil, fault.Advise(fmt.Errorf("table %s has no column named %s", name, since.Column),
				"correct --since, or name only the tables that have it")
		}
	}
	return f, nil
}

// namesOf lists a column's name and then its others, so that it is found across a rename.
func namesOf(column string, h catalog.History) []string {
	for _, v := range slices.Backward(h) {
		if c, ok := mapping.Resolve(&v.Shape, column); ok {
			return append([]string{column}, c.Names()...)
		}
	}
	return []string{column}
}

func boundOf(v *catalog.Version, names []string, value string) (b bound, err error) {
	for _, name := range names {
		b.field = v.Schema.IndexOf(name)
		if b.field >= 0 {
			kind, err := record.CursorType(v.Schema.Field(b.field))
			if err == nil {
				b.least, err = record.ParseCursor(kind, value)
			}
			return b, err
		}
	}
	return b, nil
}

// apply filters in place. A change that removes a key is always kept, since an
// earlier row with that key may have passed.
func (f *filter) apply(v *catalog.Version, changes []record.Change) []record.Change {
	if len(f.bounds) == 0 || v == messageVersion {
		return changes
	}
	var key []int
	for _, name := range v.KeyFields() {
		key = append(key, v.Schema.IndexOf(name))
	}
	b, kept := f.bounds[v], changes[:0]
	for _, c := range changes {
		if c.After.Exists() && !b.hasCursor(c.After) {
			f.nulls[v.Table]++
		}
		removes := c.Op == record.Delete || c.MovesKey(key)
		if len(key) == 0 {
			removes = b.passes(v, c.Before) // in a keyless table, remove only a row that was sent
		}
		switch adds := b.passes(v, c.After); {
		case adds && len(key) == 0 && c.Op == record.Update && !removes:
			c.Op, c.Before = record.Create, record.Row{}
		case adds || c.Op == record.Truncate:
		case removes:
			c.Op, c.After = record.Delete, record.Row{}
		default:
			continue
		}
		kept = append(kept, c)
	}
	return kept
}

func (b bound) hasCursor(row record.Row) bool { return b.field >= 0 && row.Cells()[b.field].HasValue() }

func (b bound) passes(v *catalog.Version, row record.Row) bool {
	if !row.Exists() || !b.hasCursor(row) {
		return false
	}
	cell := row.Cells()[b.field]
	cursor, err := record.CursorOf(v.Schema.Field(b.field), cell)
	if err != nil {
		return cell.Int() > 0 // a date beyond any timestamp
	}
	order, _ := record.CompareCursor(cursor, b.least) // both have the field's type
	return order >= 0
}

func (f *filter) report() {
	for table, rows := range f.nulls {
		slog.Warn("rows with a NULL cursor are left out", "table", table, "rows", rows)
	}
}

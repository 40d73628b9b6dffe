package record

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Cursor is a value of the column that orders a polled source.
type Cursor struct {
	kind Type
	cell Cell
}

var cursorLayouts = []string{
	time.RFC3339Nano, "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05Z07",
	"2006-01-02T15:04:05", time.DateTime, time.DateOnly,
}

// CursorOf makes a cursor of an Int64, Timestamp or String cell. A date counts
// as a Timestamp at its midnight.
func CursorOf(f Field, c Cell) (Cursor, error) {
	kind, err := CursorType(f)
	switch {
	case err != nil:
		return Cursor{}, err
	case !c.HasValue():
		return Cursor{}, fmt.Errorf("the cursor %q is NULL", f.Name)
	case f.Refinement == Date && max(c.Int(), -c.Int()) > math.MaxInt64/MicrosPerDay:
		return Cursor{}, fmt.Errorf("the cursor %q is a date beyond any timestamp", f.Name)
	case f.Refinement == Date:
		return Cursor{kind, IntCell(c.Int() * MicrosPerDay)}, nil
	}
	return Cursor{kind, c.Clone()}, nil
}

// CursorType is the type of the cursors of a field.
func CursorType(f Field) (Type, error) {
	switch {
	case f.Array || f.Refinement == Decimal || f.Refinement == Time:
	case f.Refinement == Date:
		return Timestamp, nil
	case f.Type == Int64 || f.Type == Timestamp || f.Type == String:
		return f.Type, nil
	}
	return 0, fmt.Errorf("%q is a %s; a cursor is an integer, a timestamp or a string", f.Name, f.TypeName())
}

// ParseCursor reads what [FormatCursor] wrote, or a person typed. A timestamp
// without a zone is in UTC.
func ParseCursor(kind Type, text string) (Cursor, error) {
	switch kind {
	case String:
		return Cursor{kind, BytesCell([]byte(text))}, nil
	case Int64:
		n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
		if err != nil {
			return Cursor{}, fmt.Errorf("the cursor %q is not an integer", text)
		}
		return Cursor{kind, IntCell(n)}, nil
	case Timestamp:
		t, ok := ParseTime(strings.ToUpper(strings.TrimSpace(text)), cursorLayouts...)
		if inRange := time.UnixMicro(t.UnixMicro()).Unix() == t.Unix(); ok && inRange {
			return Cursor{kind, IntCell(t.UnixMicro())}, nil
		}
		return Cursor{}, fmt.Errorf("the cursor %q is not a time such as 2026-12-31T09:00:00Z", text)
	}
	return Cursor{}, fmt.Errorf("a cursor is an int64, a timestamp or a string, not a %s", kind)
}

// Cell is the cursor's value.
func (c Cursor) Cell() Cell { return c.cell }

// FormatCursor gives a cursor's stored text.
func FormatCursor(c Cursor) string {
	switch c.kind {
	case Int64:
		return strconv.FormatInt(c.cell.Int(), 10)
	case Timestamp:
		return time.UnixMicro(c.cell.Int()).UTC().Format(time.RFC3339Nano)
	}
	return string(c.cell.Bytes())
}

// CompareCursor orders two cursors of one type by value, and strings by bytes.
func CompareCursor(a, b Cursor) (int, error) {
	switch {
	case a.kind != b.kind:
		return 0, fmt.Errorf("cannot compare a %s cursor with a %s one", a.kind, b.kind)
	case a.kind == String:
		return bytes.Compare(a.cell.Bytes(), b.cell.Bytes()), nil
	}
	return cmp.Compare(a.cell.Int(), b.cell.Int()), nil
}

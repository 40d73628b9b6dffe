package avro

import (
	"maps"
	"slices"
	"strings"

	"pgcdc/record"
)

// Markers say which fields of a record do not hold their column's exact value.
// They name fields of the new row; a field of the old one is "before.<field>".
type Markers struct {
	// Exact has Postgres's text of values that their fields cannot hold.
	Exact map[string]string
	// Reread fields may be newer than the change.
	Reread []string
	// Unavailable fields are null only because their value could not be had.
	Unavailable []string
}

const (
	beforePrefix = "before."
	noMarkers    = "\x00\x00\x00"
)

// A string can hold every instant exactly.
func (f *field) needsMarker(cell record.Cell) bool {
	return !cell.Sent() || cell.Reread() || f.wire != wireInstant
}

// Markers finds a change's markers. It allocates only if there are some.
func (c *Codec) Markers(change *record.Change) (m Markers) {
	if !c.flat {
		m.collect(c.fields, change.Before, beforePrefix)
	}
	m.collect(c.fields, change.After, "")
	return m
}

func (m *Markers) collect(fields []field, row record.Row, prefix string) {
	for i, cell := range row.Cells() {
		if !cell.Marked() {
			continue
		}
		name := prefix + fields[i].avroName
		if text, inexact := cell.Exact(); inexact && fields[i].wire != wireInstant {
			if m.Exact == nil {
				m.Exact = map[string]string{}
			}
			m.Exact[name] = string(text)
		}
		if cell.Reread() {
			m.Reread = append(m.Reread, name)
		}
		if !cell.Sent() {
			m.Unavailable = append(m.Unavailable, name)
		}
	}
}

// Mark puts markers back on the cells of a decoded change.
func (c *Codec) Mark(change *record.Change, m Markers) {
	mark := func(name string, with func(record.Cell) record.Cell) {
		row := change.After
		name, old := strings.CutPrefix(name, beforePrefix)
		if old {
			row = change.Before
		}
		if i := slices.IndexFunc(c.fields, func(f field) bool { return f.avroName == name }); i >= 0 && row.Exists() {
			row.Cells()[i] = with(row.Cells()[i])
		}
	}
	for name, text := range m.Exact {
		mark(name, func(cell record.Cell) record.Cell { return cell.WithExact([]byte(text)) })
	}
	for _, name := range m.Reread {
		mark(name, record.Cell.AsReread)
	}
	for _, name := range m.Unavailable {
		mark(name, func(record.Cell) record.Cell { return record.Cell{} })
	}
}

func (m Markers) append(dst []byte) []byte {
	dst = appendBlock(dst, slices.Sorted(maps.Keys(m.Exact)), m.Exact)
	return appendBlock(appendBlock(dst, m.Reread, nil), m.Unavailable, nil)
}

// appendBlock appends an optional array of names, or map if there are values.
func appendBlock(dst []byte, names []string, values map[string]string) []byte {
	if len(names) == 0 {
		return append(dst, null)
	}
	dst = appendLong(append(dst, present), int64(len(names)))
	for _, name := range names {
		dst = appendText(dst, name)
		if values != nil {
			dst = appendText(dst, values[name])
		}
	}
	return append(dst, end)
}

func (r *reader) markers() (m Markers) {
	if r.optional() {
		m.Exact = map[string]string{}
		r.items(func() {
			name := string(r.bytes())
			m.Exact[name] = string(r.bytes())
		})
	}
	for _, names := range []*[]string{&m.Reread, &m.Unavailable} {
		if r.optional() {
			r.items(func() { *names = append(*names, string(r.bytes())) })
		}
	}
	return m
}

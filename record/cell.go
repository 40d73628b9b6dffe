package record

import (
	"encoding/binary"
	"iter"
	"math"
	"strings"
	"unsafe"
)

// Cell is one value, NULL, or not sent. It boxes nothing: its [Field] says
// whether the number or the bytes are the value. The zero Cell is not sent.
type Cell struct {
	// data is a view of the caller's bytes. A slice would make a cell five words,
	// and the compiler keeps only four in registers.
	data   string
	number int64
	flags  uint8
}

const (
	flagSent = 1 << iota
	flagValue
	flagInexact
	flagReread
	flagOpaque

	flagsPresent = flagSent | flagValue
)

// NullCell is SQL's NULL.
func NullCell() Cell { return Cell{flags: flagSent} }

// IntCell holds an Int64 or a Timestamp.
func IntCell(n int64) Cell { return Cell{number: n, flags: flagsPresent} }

// FloatCell holds a Float64.
func FloatCell(f float64) Cell { return IntCell(int64(math.Float64bits(f))) }

// BoolCell holds a Bool.
func BoolCell(b bool) Cell {
	if b {
		return IntCell(1)
	}
	return IntCell(0)
}

// BytesCell holds a String, Bytes or JSON, or an array built by
// [AppendElement]. It keeps data without copying it.
func BytesCell(data []byte) Cell { return Cell{data: view(data), flags: flagsPresent} }

// StringCell is [BytesCell] for a string.
func StringCell(text string) Cell { return Cell{data: text, flags: flagsPresent} }

func view(data []byte) string { return unsafe.String(unsafe.SliceData(data), len(data)) }

// Sent reports whether the cell is a value or NULL.
func (c Cell) Sent() bool { return c.flags&flagSent != 0 }

// IsNull reports whether the cell is NULL.
func (c Cell) IsNull() bool { return c.flags&flagsPresent == flagSent }

// HasValue reports whether the cell is neither NULL nor unsent.
func (c Cell) HasValue() bool { return c.flags&flagValue != 0 }

// Marked reports whether the cell is unsent, inexact or reread.
func (c Cell) Marked() bool { return c.flags&^flagValue != flagSent }

// Int is the value of an Int64 or Timestamp cell.
func (c Cell) Int() int64 { return c.number }

// Float is the value of a Float64 cell.
func (c Cell) Float() float64 { return math.Float64frombits(uint64(c.number)) }

// Bool is the value of a Bool cell.
func (c Cell) Bool() bool { return c.number != 0 }

// Bytes is the value of a String, Bytes or JSON cell. It must not be changed.
func (c Cell) Bytes() []byte { return unsafe.Slice(unsafe.StringData(c.data), len(c.data)) }

// WithExact marks a number or NULL as a stand-in for a value that its field
// cannot hold, and text is how Postgres prints that value.
func (c Cell) WithExact(text []byte) Cell {
	c.data, c.flags = view(text), c.flags|flagInexact
	return c
}

// Exact returns the text given to [Cell.WithExact], if any.
func (c Cell) Exact() (text []byte, ok bool) { return c.Bytes(), c.flags&flagInexact != 0 }

// AsReread marks a value as read after its row had changed again.
func (c Cell) AsReread() Cell {
	c.flags |= flagReread
	return c
}

// Reread reports whether the value may be newer than its change.
func (c Cell) Reread() bool { return c.flags&flagReread != 0 }

// OpaqueCell stands for a value that is not known, and holds what its maker knows in its
// place. It must be replaced before its row is encoded.
func OpaqueCell(known []byte) Cell { return Cell{data: view(known), flags: flagSent | flagOpaque} }

// Opaque reports whether the cell is an [OpaqueCell], whose bytes are then what is known.
func (c Cell) Opaque() bool { return c.flags&flagOpaque != 0 }

// Equal reports whether two cells hold the same value, reread or not.
func (c Cell) Equal(other Cell) bool {
	return (c.flags^other.flags)&^flagReread == 0 && c.number == other.number && c.data == other.data
}

// Clone returns a cell that shares no memory with c.
func (c Cell) Clone() Cell {
	c.data = strings.Clone(c.data)
	return c
}

// AppendElement packs a cell onto a list of cells. Equal cells pack to equal
// bytes, so a list also serves as a map key. The packing is not a stored format.
func AppendElement(list []byte, c Cell) []byte {
	list = append(list, c.flags&^flagReread)
	list = binary.AppendVarint(list, c.number)
	list = binary.AppendUvarint(list, uint64(len(c.data)))
	return append(list, c.data...)
}

// Elements yields the cells of an array. A damaged list ends with an unsent cell.
func (c Cell) Elements() iter.Seq[Cell] {
	return func(yield func(Cell) bool) {
		for list := c.Bytes(); len(list) > 0; {
			var element Cell
			element, list = cutElement(list)
			if !yield(element) {
				return
			}
		}
	}
}

func cutElement(list []byte) (element Cell, rest []byte) {
	number, n := binary.Varint(list[1:])
	if n <= 0 {
		return Cell{}, nil
	}
	size, m := binary.Uvarint(list[1+n:])
	if m <= 0 || size > uint64(len(list)-1-n-m) {
		return Cell{}, nil
	}
	rest = list[1+n+m:]
	return Cell{data: view(rest[:size]), number: number, flags: list[0]}, rest[size:]
}

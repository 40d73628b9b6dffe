package record

import (
	"fmt"
	"slices"
)

// Op is what happened to a row.
type Op byte

// The operations, by their letter on the wire.
const (
	Read     Op = 'r' // read from the table by a backfill
	Create   Op = 'c'
	Update   Op = 'u'
	Delete   Op = 'd'
	Truncate Op = 't'
)

func (o Op) String() string { return string(rune(o)) }

// MarshalText gives the operation's letter.
func (o Op) MarshalText() ([]byte, error) { return []byte{byte(o)}, nil }

// UnmarshalText reads an operation's letter.
func (o *Op) UnmarshalText(text []byte) error {
	if len(text) != 1 || !Op(text[0]).valid() {
		return fmt.Errorf("unknown operation %q", text)
	}
	*o = Op(text[0])
	return nil
}

func (o Op) valid() bool { return slices.Contains([]Op{Read, Create, Update, Delete, Truncate}, o) }

// Origin says where in the WAL a change comes from.
type Origin struct {
	Position   Position
	LSN        LSN    // of the change itself; the rows of one COPY share it
	XID        uint32 // the transaction
	CommitTime int64  // microseconds since 1970-01-01
}

// Change is one operation on one row.
type Change struct {
	Origin
	Op Op
	// Before is the old image of a Delete, and of an Update where it is known.
	Before Row
	// KeyOnly says that Before holds the key and NULL for every other field.
	KeyOnly bool
	// After is the new image of a Read, Create or Update.
	After Row
}

// Row is the image that carries the change's key: the new one, or else the old.
func (c *Change) Row() Row {
	if c.After.Exists() {
		return c.After
	}
	return c.Before
}

// Clone returns a change that shares no memory with c.
func (c *Change) Clone() Change {
	clone := *c
	clone.Before, clone.After = c.Before.Clone(), c.After.Clone()
	return clone
}

// Footprint is about the memory that a clone of the change takes.
func (c *Change) Footprint() int {
	const overhead = 128
	return overhead + c.Before.Footprint() + c.After.Footprint()
}

// LacksKey reports whether either image has NULL in its key.
func (c *Change) LacksKey(key []int) bool {
	return slices.ContainsFunc(key, func(i int) bool {
		return c.Before.Exists() && c.Before.cells[i].Equal(NullCell()) || c.After.Exists() && c.After.cells[i].Equal(NullCell())
	})
}

// MovesKey reports whether the change gives its row another key.
func (c *Change) MovesKey(key []int) bool {
	if !c.Before.Exists() || !c.After.Exists() {
		return false
	}
	for _, i := range key {
		if !c.Before.cells[i].Equal(c.After.cells[i]) {
			return true
		}
	}
	return false
}

// Batch is consecutive changes of one table that share one schema.
type Batch struct {
	Table   Table
	Schema  *Schema
	Version int // of the table, in the catalog history
	Changes []Change

	cells []Cell
	data  []byte
}

// NewRow returns a row of unsent cells in memory that the batch owns.
func (b *Batch) NewRow() Row {
	cells := carve(&b.cells, b.Schema.Len())
	clear(cells)
	return Row{b.Schema, cells}
}

// Keep copies data into memory that the batch owns.
func (b *Batch) Keep(data []byte) []byte {
	kept := carve(&b.data, len(data))
	copy(kept, data)
	return kept
}

// Reset empties the batch and reuses its memory, so that a steady stream
// allocates nothing. Rows and bytes taken from it before become invalid.
func (b *Batch) Reset() {
	clear(b.Changes)
	b.Changes, b.cells, b.data = b.Changes[:0], b.cells[:0], b.data[:0]
}

// Trim is [Batch.Reset], but gives the memory up if the batch has more than some bytes for values.
func (b *Batch) Trim(bytes int) {
	b.Reset()
	clear(b.cells[:cap(b.cells)])
	if cap(b.data) > bytes {
		b.data = nil
	}
}

// carve takes n items from a slab. A full slab is left to those who point into
// it, since growing it in place would move them.
func carve[T any](slab *[]T, n int) []T {
	if cap(*slab)-len(*slab) < n {
		*slab = make([]T, 0, max(n, 2*cap(*slab)))
	}
	start := len(*slab)
	*slab = (*slab)[:start+n]
	return (*slab)[start : start+n : start+n]
}

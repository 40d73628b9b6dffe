package toast

import (
	"context"
	"encoding/binary"

	"pgcdc/internal/mapping"
	"pgcdc/internal/source/postgres"
	"pgcdc/record"
)

// runBytes bounds the rows that are completed at a time.
const runBytes = 2 << 20

// Filler makes the changes of one table complete. Make a new one whenever values
// may have changed with no row event: it then finds nothing in the cache.
type Filler struct {
	cache   *Cache
	db      *postgres.DB
	mapping *mapping.Mapping

	epoch   []byte // starts each of its keys in the cache
	cached  bool   // whether it has put any
	lookup  lookup
	stored  []record.Cell // the last row taken from it
	scratch []byte
}

// NewFiller makes a filler for the rows of a mapping's target.
func (c *Cache) NewFiller(m *mapping.Mapping) *Filler {
	c.epochs++
	return &Filler{cache: c, db: c.db, mapping: m, epoch: binary.AppendUvarint(nil, c.epochs), lookup: lookup{limit: firstLookupRows}}
}

// Progress says where the stream stands, and how patient it can be.
type Progress struct {
	// Open is the transaction whose changes have not all arrived, or 0.
	Open uint32
	// Force says that the changes cannot wait.
	Force bool
}

// Fill makes the first n of the waiting changes complete. If n is 0 they have to
// wait: for a lock, or for their transaction to end or become visible. Each
// change must be passed until it has been counted in n, and not after.
//
// unread lists the rows that were forced out with a value missing, although the
// table may have it.
func (f *Filler) Fill(ctx context.Context, changes []record.Change, p Progress) (n int, unread []record.Row, err error) {
	for size := 0; n < len(changes) && size < runBytes; n++ {
		c := &changes[n]
		held := f.held(c)
		if missing(c.After, held) {
			outcome, err := f.fromTable(ctx, changes[n:], held, p)
			if err != nil || outcome == later {
				return n, unread, err
			}
			if outcome == unreadable {
				unread = append(unread, c.After)
			}
		}
		for i, cell := range held {
			if c.After.Exists() && !c.After.Cells()[i].Sent() {
				c.After.Cells()[i] = cell
			}
		}
		rowSize := c.After.Size()
		f.remember(c, rowSize, held)
		size += rowSize
	}
	if n == len(changes) {
		f.lookup.rows, f.stored = nil, nil
	}
	return n, unread, nil
}

// missing reports whether a row lacks a value that the cache does not hold.
func missing(row record.Row, held []record.Cell) bool {
	for i, cell := range row.Cells() {
		if !cell.Sent() && (held == nil || !held[i].Sent()) {
			return true
		}
	}
	return false
}

// held returns what the cache has of the row before an update or delete.
func (f *Filler) held(c *record.Change) []record.Cell {
	if !f.cached || c.Op == record.Create {
		return nil
	}
	return f.cache.get(f.oldKey(c))
}

func (f *Filler) remember(c *record.Change, size int, held []record.Cell) {
	if held != nil {
		f.cache.remove(f.oldKey(c))
	}
	if shape := &f.mapping.Version.Shape; size >= largeRowBytes && !shape.FullIdentity && len(shape.Key) > 0 {
		f.cache.put(f.keyOf(c.After), c.After, held, f.stored)
		f.cached = true
	}
}

func (f *Filler) oldKey(c *record.Change) []byte {
	if c.Before.Exists() {
		return f.keyOf(c.Before)
	}
	return f.keyOf(c.After)
}

func (f *Filler) keyOf(row record.Row) []byte {
	f.scratch = row.AppendKey(append(f.scratch[:0], f.epoch...), f.mapping.Key)
	return f.scratch
}

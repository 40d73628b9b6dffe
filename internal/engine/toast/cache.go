package toast

import (
	"math"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"pgcdc/record"
)

const (
	cacheBytes = 16 << 20
	// Postgres moves nothing out of a row much smaller than 2 kB, and no value
	// smaller than its pointer.
	largeRowBytes   = 1800
	largeValueBytes = 18
)

// cache holds the large values of lately published rows, for all tables.
type cache struct {
	rows   *simplelru.LRU[string, cachedRow]
	bytes  int
	epochs uint64
}

type cachedRow struct {
	cells []record.Cell // never changed; unsent where the value is not held
	bytes int
}

func newCache() *cache {
	c := &cache{}
	c.rows, _ = simplelru.NewLRU(math.MaxInt, func(_ string, row cachedRow) { c.bytes -= row.bytes }) // fails only for a size below 1
	return c
}

func (c *cache) get(key []byte) []record.Cell {
	row, _ := c.rows.Peek(string(key))
	return row.cells
}

func (c *cache) remove(key []byte) { c.rows.Remove(string(key)) }

// put caches a row's exact values, sharing those that it took from rows that own theirs.
func (c *cache) put(key []byte, row record.Row, owners ...[]record.Cell) {
	const overhead = 128
	cached := cachedRow{make([]record.Cell, len(row.Cells())), overhead + len(key) + row.Footprint()}
	if cached.bytes > cacheBytes/4 {
		return
	}
	for i, cell := range row.Cells() {
		data := cell.Bytes()
		owns := func(cells []record.Cell) bool {
			return cells != nil && len(cells[i].Bytes()) > 0 && &cells[i].Bytes()[0] == &data[0]
		}
		switch {
		case len(data) == 0 || len(data) < largeValueBytes && !cell.Opaque() || cell.Reread():
		case slices.ContainsFunc(owners, owns):
			cached.cells[i] = cell
		default:
			cached.cells[i] = cell.Clone()
		}
	}
	c.remove(key)
	c.rows.Add(string(key), cached)
	for c.bytes += cached.bytes; c.bytes > cacheBytes; {
		c.rows.RemoveOldest()
	}
}

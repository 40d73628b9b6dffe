package toast

import (
	"math"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"pgcdc/internal/source/postgres"
	"pgcdc/record"
)

const (
	cacheBytes = 16 << 20
	// Postgres moves nothing out of a row much smaller than 2 kB, and no value
	// smaller than its pointer.
	largeRowBytes   = 1800
	largeValueBytes = 18
)

// Cache holds the large values of lately published rows, for all tables.
type Cache struct {
	db     *postgres.DB
	rows   *simplelru.LRU[string, cachedRow]
	bytes  int
	epochs uint64
}

type cachedRow struct {
	cells []record.Cell // never changed; unsent where the value is not held
	bytes int
}

// NewCache makes an empty cache, whose fillers read from db what it lacks.
func NewCache(db *postgres.DB) *Cache {
	c := &Cache{db: db}
	c.rows, _ = simplelru.NewLRU(math.MaxInt, func(_ string, row cachedRow) { c.bytes -= row.bytes }) // fails only for a size below 1
	return c
}

func (c *Cache) get(key []byte) []record.Cell {
	row, _ := c.rows.Peek(string(key))
	return row.cells
}

func (c *Cache) remove(key []byte) { c.rows.Remove(string(key)) }

// put caches a row's exact values, sharing those that it took from rows that own theirs.
func (c *Cache) put(key []byte, row record.Row, owners ...[]record.Cell) {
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
		case len(data) < largeValueBytes || cell.Reread():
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

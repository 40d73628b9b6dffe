package toast

import (
	"context"
	"encoding/binary"
	"time"

	"pgcdc/emit"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// Table is one version of a table, and the means to wait on its behalf.
type Table struct {
	Mapping *mapping.Mapping
	Route   *emit.Route
	Stored  *state.Table
	// Partial says that the settings leave out the rows that the table had at first.
	Partial bool
	Waiter  Waiter
	// Committed is closed once all that has been published so far is committed.
	Committed func() <-chan struct{}
}

// Waiter runs work on another goroutine, while the loop goes on. Insist tries until it succeeds.
type Waiter interface {
	Await(what string, work func(context.Context) error) error
	Insist(what string, work func(context.Context) error) error
}

// Filler makes the changes of one table complete. It must be given each of them, in order.
type Filler struct {
	*Shared
	Table

	epoch   []byte // starts each of its keys in the cache
	cached  bool   // whether it has put any
	scratch []byte

	// views are by relation.
	views map[uint32]*view
	// limit is how many changes the next lookup is for.
	limit int
	// lockedUntil is when a table that was locked is tried again.
	lockedUntil time.Time
	topic       topicReader
}

// NewFiller makes a filler for the rows of a mapping's target.
func (s *Shared) NewFiller(t Table) *Filler {
	f := &Filler{Shared: s, Table: t, views: map[uint32]*view{}, limit: firstLookupRows}
	f.DropCached()
	return f
}

// DropCached must be called whenever values may have changed with no row event.
func (f *Filler) DropCached() {
	f.cache.epochs++
	f.epoch, f.cached = binary.AppendUvarint(nil, f.cache.epochs), false
}

// Outcome is what is to become of a change.
type Outcome uint8

// The outcomes.
const (
	// Ready changes are to be published.
	Ready Outcome = iota
	// NeedsLookup changes are to be passed again, with a lookup that starts at them.
	NeedsLookup
	// Withheld changes are not to be published, and their rows are to be read again.
	Withheld
	// Lacking changes are to be published without a value, and their rows read again.
	Lacking
)

// Note is [Filler.Fill] for changes that are complete.
func (f *Filler) Note(changes []record.Change) {
	for i := range changes {
		f.remember(&changes[i], false, f.held(&changes[i]), nil)
	}
}

// Fill gives a change the values that it lacks, from the cache or from a lookup, which may be nil.
func (f *Filler) Fill(c *record.Change, l *Lookup) Outcome {
	held, incomplete := f.held(c), !c.After.Whole()
	var found []record.Cell
	outcome := Ready
	if f.lacks(c, held) {
		if found, outcome = l.answer(c); outcome == NeedsLookup {
			return outcome
		}
	} else {
		l.pass(c)
	}
	cells := c.After.Cells()
	for _, values := range [][]record.Cell{held, found} {
		for i := range min(len(cells), len(values)) {
			if !cells[i].Sent() {
				cells[i] = values[i]
			}
		}
	}
	f.remember(c, incomplete, held, found)
	return outcome
}

// lacks reports whether a change needs a value that the cache does not hold.
func (f *Filler) lacks(c *record.Change, held []record.Cell) bool {
	for i, cell := range c.After.Cells() {
		if !cell.Sent() && (held == nil || !held[i].Sent()) {
			return len(f.Mapping.Key) > 0 && !f.Mapping.Excludes(c.After)
		}
	}
	return false
}

// held returns what the cache has of the row before an update or delete.
func (f *Filler) held(c *record.Change) []record.Cell {
	if !f.cached || c.Op == record.Create {
		return nil
	}
	return f.cache.get(f.keyOf(oldRow(c)))
}

func (f *Filler) remember(c *record.Change, incomplete bool, held, found []record.Cell) {
	if held != nil {
		f.cache.remove(f.keyOf(oldRow(c)))
	}
	if shape := &f.Mapping.Version.Shape; len(shape.Key) > 0 && (incomplete || !shape.FullIdentity && c.After.Size() >= largeRowBytes) {
		f.cache.put(f.keyOf(c.After), c.After, held, found)
		f.cached, f.topic.behind = true, true
	}
}

// oldRow has the key that a change's row had before it.
func oldRow(c *record.Change) record.Row {
	if c.Before.Exists() {
		return c.Before
	}
	return c.After
}

func (f *Filler) keyOf(row record.Row) []byte {
	f.scratch = row.AppendKey(append(f.scratch[:0], f.epoch...), f.Mapping.Key)
	return f.scratch
}

package backfill

import (
	"maps"
	"slices"
	"sync/atomic"

	"pgcdc/internal/source/postgres"
	"pgcdc/record"
)

// maxRecentBytes bounds what a job remembers of the stream.
const maxRecentBytes = 16 << 20

// recent is the keys that the stream has changed, each with its last
// transaction, until a read has seen that transaction.
type recent struct {
	key     []int
	changed map[string]lastChange
	bytes   int
	scratch []byte
	// first is the job's first snapshot, which every later one includes. In a
	// backlog it saves remembering all that lies before the first watermark.
	first atomic.Pointer[postgres.Snapshot]

	// untilIndexed keeps each key until the key index has its record, too. A comparison
	// would otherwise take a row that has just been streamed for one that differs.
	untilIndexed bool
	// turn counts the chunks applied, and changedIn is the last turn with a change.
	turn, changedIn int
}

type lastChange struct {
	xid  uint32
	turn int
}

func newRecent(key []int) *recent {
	return &recent{key: key, changed: map[string]lastChange{}, turn: 1}
}

const entryOverhead = 48

// Observe implements [job].
func (r *recent) Observe(changes []record.Change) bool {
	first := r.first.Load()
	for i := range changes {
		if c := &changes[i]; first == nil || r.untilIndexed || !first.Sees(c.XID) {
			r.remember(c.Before, c.XID)
			r.remember(c.After, c.XID)
		}
	}
	return r.bytes <= maxRecentBytes
}

func (r *recent) remember(row record.Row, xid uint32) {
	if !row.Exists() {
		return
	}
	r.scratch = row.AppendKey(r.scratch[:0], r.key)
	if _, known := r.changed[string(r.scratch)]; !known {
		r.bytes += len(r.scratch) + entryOverhead
	}
	r.changed[string(r.scratch)], r.changedIn = lastChange{xid, r.turn}, r.turn
}

// took notes a snapshot, on the job's goroutine.
func (r *recent) took(s postgres.Snapshot) { r.first.CompareAndSwap(nil, &s) }

// advance forgets the changes that a chunk's snapshot saw, and that were indexed when it was
// compared. Steps are applied in the order of their snapshots, so that holds for later ones too.
func (r *recent) advance(s postgres.Snapshot, ch *chunk) {
	maps.DeleteFunc(r.changed, func(key string, last lastChange) bool {
		forget := s.Sees(last.xid) && (!r.untilIndexed || last.turn <= ch.turn)
		if forget {
			r.bytes -= len(key) + entryOverhead
		}
		return forget
	})
}

// endTurn tells a chunk's next read what the index must catch up with first.
func (r *recent) endTurn(ch *chunk, requestCommit func() <-chan struct{}) {
	ch.published = nil
	if r.untilIndexed && r.changedIn > ch.turn {
		ch.published = requestCommit()
	}
	ch.turn = r.turn
	r.turn++
}

// current drops the rows whose keys are still remembered.
func (r *recent) current(rows []record.Row, key []int) []record.Row {
	if len(r.changed) == 0 {
		return rows
	}
	return slices.DeleteFunc(rows, func(row record.Row) bool {
		r.scratch = row.AppendKey(r.scratch[:0], key)
		_, changed := r.changed[string(r.scratch)]
		return changed
	})
}

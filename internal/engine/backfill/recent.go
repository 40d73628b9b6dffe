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
	changed map[string]uint32
	bytes   int
	scratch []byte
	// first is the job's first snapshot, which every later one includes. In a
	// backlog it saves remembering all that lies before the first watermark.
	first atomic.Pointer[postgres.Snapshot]
}

func newRecent(key []int) *recent { return &recent{key: key, changed: map[string]uint32{}} }

const entryOverhead = 48

// Observe implements [job].
func (r *recent) Observe(changes []record.Change) bool {
	first := r.first.Load()
	for i := range changes {
		if c := &changes[i]; first == nil || !first.Sees(c.XID) {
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
	r.changed[string(r.scratch)] = xid
}

// took notes a snapshot, on the job's goroutine.
func (r *recent) took(s postgres.Snapshot) { r.first.CompareAndSwap(nil, &s) }

// advance forgets the changes that a snapshot saw. Steps are applied in the
// order of their snapshots, so later ones saw them too.
func (r *recent) advance(s postgres.Snapshot) {
	maps.DeleteFunc(r.changed, func(key string, xid uint32) bool {
		if s.Sees(xid) {
			r.bytes -= len(key) + entryOverhead
		}
		return s.Sees(xid)
	})
}

// current drops the rows that a transaction unseen by the last snapshot has changed.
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

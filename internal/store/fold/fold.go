// Package fold is a map whose memory does not grow with its size.
//
// Puts are appended to a list and merged only when read. A list that outgrows
// memory is split by the hash of its keys into buckets on disk, and a bucket
// that is still too large is split again. Every split keeps the order of each
// key's values, which is all that merging needs.
package fold

import (
	"errors"
	"fmt"

	"pgcdc/record/fault"
)

// Map folds the values put under each key. It is not safe for concurrent use.
type Map struct {
	merge  func(older, newer []byte) []byte
	memory entryList
	// levels[0] holds every entry once memory has overflowed. Each later level
	// holds one bucket of the level before, while that bucket is being read.
	levels   []*level
	dir, fix string
	merged   []byte // the arguments of merge
	newer    []byte
	err      error // a failed write leaves the buckets incomplete for good
}

var errClosed = errors.New("the map is closed")

// New makes an empty map. Merge combines a key's values in the order in which
// they were put; it must be associative, may change or return either argument,
// and must keep neither. With a nil merge the last value wins.
func New(merge func(older, newer []byte) []byte) *Map {
	return &Map{merge: merge, fix: "set TMPDIR to a folder with more free space", memory: entryList{maxBytes: 12 << 20, maxEntries: 1 << 19}}
}

// In has the map keep its files in a folder, and not in TMPDIR. fix is the next step if it cannot.
func (m *Map) In(dir, fix string) *Map {
	m.dir, m.fix = dir, fix
	return m
}

// Put adds a copy of value under a copy of key.
func (m *Map) Put(key, value []byte) error {
	if m.err != nil {
		return m.err
	}
	if len(m.levels) == 0 {
		if m.memory.add(key, value) {
			return nil
		}
		if err := m.overflow(); err != nil {
			return m.fail(err)
		}
	}
	return m.fail(m.levels[0].put(key, value))
}

func (m *Map) overflow() error {
	root, err := m.emptyLevel(0)
	if err != nil {
		return err
	}
	for data := m.memory.data; len(data) > 0; {
		var key, value []byte
		key, value, data = splitEntry(data)
		if err := root.put(key, value); err != nil {
			return err
		}
	}
	return nil
}

// Each calls visit once for each key, in no order, and stops at its first
// error. The arguments are valid until visit returns, and visit must not use
// the map. Afterwards the map can take more values and be read again.
func (m *Map) Each(visit func(key, value []byte) error) error {
	switch {
	case m.err != nil:
		return m.err
	case len(m.levels) == 0:
		return m.eachInMemory(visit)
	}
	return m.eachInLevel(0, visit)
}

func (m *Map) eachInLevel(depth int, visit func(key, value []byte) error) error {
	for i := range m.levels[depth].buckets {
		if err := m.eachInBucket(&m.levels[depth].buckets[i], depth, visit); err != nil {
			return err
		}
	}
	return nil
}

func (m *Map) eachInBucket(b *bucket, depth int, visit func(key, value []byte) error) error {
	if err := b.writer.Flush(); err != nil {
		return m.fail(err)
	}
	switch {
	case m.memory.holds(b.size, b.entries):
		if err := m.memory.load(b.file, b.size); err != nil {
			return m.fail(err)
		}
		return m.eachInMemory(visit)
	case !b.mixed:
		// No hash can split one key, but its values can be merged as they are read.
		if err := m.mergeBucket(b); err != nil {
			return m.fail(err)
		}
		return visit(b.firstKey, m.merged)
	}
	next, err := m.emptyLevel(depth + 1)
	if err == nil {
		err = b.splitInto(next)
	}
	if err != nil {
		return m.fail(err)
	}
	return m.eachInLevel(depth+1, visit)
}

func (m *Map) eachInMemory(visit func(key, value []byte) error) error {
	for head := range m.memory.chains() {
		key, value, next := m.memory.entry(head)
		if m.merge != nil && next != 0 {
			m.merged = append(m.merged[:0], value...)
		}
		for next != 0 {
			_, value, next = m.memory.entry(next)
			if m.merge != nil {
				// Merge may write to its arguments, and the list must stay readable.
				m.newer = append(m.newer[:0], value...)
				m.mergeNewer()
				value = m.merged
			}
		}
		if err := visit(key, value); err != nil {
			return err
		}
	}
	return nil
}

func (m *Map) mergeBucket(b *bucket) error {
	r := b.read()
	for i := range b.entries {
		_, size, err := r.next()
		if err != nil {
			return err
		}
		if i == 0 || m.merge == nil {
			m.merged, err = r.read(m.merged, size)
		} else if m.newer, err = r.read(m.newer, size); err == nil {
			m.mergeNewer()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Map) mergeNewer() { m.merged = append(m.merged[:0], m.merge(m.merged, m.newer)...) }

func (m *Map) emptyLevel(depth int) (*level, error) {
	if depth < len(m.levels) {
		return m.levels[depth], m.levels[depth].reset()
	}
	l, err := newLevel(m.dir)
	if err == nil {
		m.levels = append(m.levels, l)
	}
	return l, err
}

func (m *Map) fail(err error) error {
	if err != nil {
		m.err = fault.Advise(fmt.Errorf("cannot keep temporary files: %w", err), m.fix)
	}
	return m.err
}

// Close frees the map's memory and disk space.
func (m *Map) Close() {
	for _, l := range m.levels {
		l.close()
	}
	*m = Map{err: errClosed}
}

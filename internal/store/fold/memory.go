package fold

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"io"
	"iter"
	"math/bits"
)

// An entry is the lengths of its key and value as varints, then both.
func appendHeader(dst []byte, keySize, valueSize int) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, uint64(keySize)), uint64(valueSize))
}

const maxHeader = 2 * binary.MaxVarintLen64

func splitEntry(data []byte) (key, value, rest []byte) {
	keySize, n := binary.Uvarint(data)
	valueSize, m := binary.Uvarint(data[n:])
	data = data[n+m:]
	end := keySize + valueSize
	return data[:keySize:keySize], data[keySize:end:end], data[end:]
}

// An entryList holds entries in memory. They have no pointers, so they cost the garbage
// collector nothing.
type entryList struct {
	maxBytes, maxEntries int

	data    []byte
	entries int
	links   []link   // by entry, counted from 1 so that 0 means none
	slots   []uint32 // a hash table of each key's first entry
}

type link struct {
	offset uint32
	next   uint32 // the next entry with the same key
}

func (l *entryList) holds(size int64, entries int) bool {
	return size <= int64(l.maxBytes) && entries <= l.maxEntries
}

// add appends an entry if there is room for it.
func (l *entryList) add(key, value []byte) bool {
	size := len(l.data) + maxHeader + len(key) + len(value)
	if !l.holds(int64(size), l.entries+1) {
		return false
	}
	l.reserve(size)
	l.data = append(append(appendHeader(l.data, len(key), len(value)), key...), value...)
	l.entries++
	return true
}

func (l *entryList) reserve(size int) {
	if size > cap(l.data) {
		l.data = append(make([]byte, 0, min(4*size, l.maxBytes)), l.data...)
	}
}

// load replaces the entries with those of a file.
func (l *entryList) load(file io.ReaderAt, size int64) error {
	l.reserve(int(size))
	l.data = l.data[:size]
	_, err := file.ReadAt(l.data, 0)
	return err
}

func (l *entryList) entry(i uint32) (key, value []byte, next uint32) {
	key, value, _ = splitEntry(l.data[l.links[i].offset:])
	return key, value, l.links[i].next
}

// chains links the entries of each key, and yields the first of each.
func (l *entryList) chains() iter.Seq[uint32] {
	l.links = append(l.links[:0], link{})
	for rest := l.data; len(rest) > 0; _, _, rest = splitEntry(rest) {
		l.links = append(l.links, link{offset: uint32(len(l.data) - len(rest))})
	}
	l.slots = resized(l.slots, 2<<bits.Len(uint(max(len(l.links)-2, 0))))
	clear(l.slots)
	seed := maphash.MakeSeed()
	for i := uint32(len(l.links) - 1); i > 0; i-- {
		slot := l.slotOf(seed, i)
		l.links[i].next, *slot = *slot, i
	}
	return func(yield func(uint32) bool) {
		for _, head := range l.slots {
			if head != 0 && !yield(head) {
				return
			}
		}
	}
}

// slotOf finds the slot of an entry's key, or the free one that it should take.
func (l *entryList) slotOf(seed maphash.Seed, i uint32) *uint32 {
	key, _, _ := l.entry(i)
	for at := maphash.Bytes(seed, key); ; at++ {
		slot := &l.slots[at&uint64(len(l.slots)-1)]
		if *slot == 0 {
			return slot
		}
		if other, _, _ := l.entry(*slot); bytes.Equal(key, other) {
			return slot
		}
	}
}

// resized gives a slice of n items with any content, in s's memory if it fits.
func resized[T any](s []T, n int) []T {
	if n > cap(s) {
		return make([]T, n)
	}
	return s[:n]
}

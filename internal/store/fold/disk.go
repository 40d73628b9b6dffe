package fold

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"hash/maphash"
	"io"
	"os"
)

const (
	fanOut     = 64
	bufferSize = 32 << 10
)

// A level spreads entries over buckets by a hash of its own.
type level struct {
	seed    maphash.Seed
	buckets [fanOut]bucket
	header  [maxHeader]byte
}

// A bucket is a file of entries.
type bucket struct {
	file     *os.File
	writer   *bufio.Writer
	size     int64
	entries  int
	firstKey []byte
	mixed    bool // some key is not firstKey
}

// newLevel unlinks its files at once, so that even a kill leaves nothing behind.
func newLevel(parent string) (*level, error) {
	if parent != "" {
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return nil, err
		}
	}
	dir, err := os.MkdirTemp(parent, "pgcdc-fold-")
	if err != nil {
		return nil, err
	}
	l := &level{seed: maphash.MakeSeed()}
	for i := 0; i < fanOut && err == nil; i++ {
		b := &l.buckets[i]
		b.file, err = os.CreateTemp(dir, "")
		b.writer = bufio.NewWriterSize(b.file, bufferSize)
	}
	if err := errors.Join(err, os.RemoveAll(dir)); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *level) reset() error {
	for i := range l.buckets {
		b := &l.buckets[i]
		*b = bucket{file: b.file, writer: b.writer, firstKey: b.firstKey[:0]}
		b.writer.Reset(b.file)
		// Old entries need no erasing: a bucket is read only up to its size.
		if _, err := b.file.Seek(0, io.SeekStart); err != nil {
			return err
		}
	}
	return nil
}

func (l *level) close() {
	for i := range l.buckets {
		_ = l.buckets[i].file.Close() // nothing will read what is lost
	}
}

func (l *level) put(key, value []byte) error {
	w, err := l.begin(key, len(value))
	if err == nil {
		_, err = w.Write(value)
	}
	return err
}

// begin writes an entry up to its value, which the caller must write.
func (l *level) begin(key []byte, valueSize int) (*bufio.Writer, error) {
	b := &l.buckets[maphash.Bytes(l.seed, key)%fanOut]
	if b.entries == 0 {
		b.firstKey = append(b.firstKey, key...)
	}
	b.mixed = b.mixed || !bytes.Equal(key, b.firstKey)
	header := appendHeader(l.header[:0], len(key), valueSize)
	b.size += int64(len(header) + len(key) + valueSize)
	b.entries++
	if _, err := b.writer.Write(header); err != nil {
		return nil, err
	}
	_, err := b.writer.Write(key)
	return b.writer, err
}

func (b *bucket) splitInto(next *level) error {
	r := b.read()
	for range b.entries {
		key, size, err := r.next()
		if err != nil {
			return err
		}
		w, err := next.begin(key, size)
		if err != nil {
			return err
		}
		if err := r.copy(w, size); err != nil {
			return err
		}
	}
	return nil
}

// An entryReader reads a bucket without holding more than one key.
type entryReader struct {
	source *bufio.Reader
	key    []byte
}

func (b *bucket) read() *entryReader {
	return &entryReader{source: bufio.NewReaderSize(io.NewSectionReader(b.file, 0, b.size), bufferSize)}
}

// next reads an entry up to its value, which the caller must read or copy.
func (r *entryReader) next() (key []byte, valueSize int, err error) {
	keySize, keyErr := binary.ReadUvarint(r.source)
	size, sizeErr := binary.ReadUvarint(r.source)
	if err := errors.Join(keyErr, sizeErr); err != nil {
		return nil, 0, err
	}
	r.key, err = r.read(r.key, int(keySize))
	return r.key, int(size), err
}

func (r *entryReader) read(buffer []byte, size int) ([]byte, error) {
	buffer = resized(buffer, size)
	_, err := io.ReadFull(r.source, buffer)
	return buffer, err
}

// copy is io.CopyN without its allocation.
func (r *entryReader) copy(w io.Writer, size int) error {
	for size > 0 {
		part, err := r.source.Peek(min(size, bufferSize))
		if err != nil {
			return err
		}
		if _, err := w.Write(part); err != nil {
			return err
		}
		n, _ := r.source.Discard(len(part)) // cannot fail: the part is buffered
		size -= n
	}
	return nil
}

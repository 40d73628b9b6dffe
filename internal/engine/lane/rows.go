package lane

import (
	"encoding/binary"
	"iter"

	"pgcdc/catalog"
	"pgcdc/record"
)

// runBytes is the size at which a run takes no more rows.
const runBytes = 256 << 10

// Row is a row's message, not yet decoded.
type Row struct {
	record.Origin
	Source
	Message []byte
}

// Source is the relation that a row is of, as the stream had last described it.
type Source struct {
	*catalog.Relation
	// Leaf says that it is a partition of its table.
	Leaf bool
}

// sources numbers the sources of a lane's rows.
type sources struct {
	list    []Source
	numbers map[Source]uint32
}

func (s *sources) number(source Source) uint32 {
	number, known := s.numbers[source]
	if !known {
		if s.numbers == nil {
			s.numbers = map[Source]uint32{}
		}
		number, s.list = uint32(len(s.list)), append(s.list, source)
		s.numbers[source] = number
	}
	return number
}

// A parked row is its origin, its source's number, its message's length and its message.
const headerBytes = 4*8 + 3*4

var order = binary.NativeEndian

func (s *sources) appendRow(dst []byte, row Row) []byte {
	for _, n := range [...]uint64{uint64(row.Position.Commit), uint64(row.Position.Ordinal), uint64(row.LSN), uint64(row.CommitTime)} {
		dst = order.AppendUint64(dst, n)
	}
	for _, n := range [...]uint32{row.XID, s.number(row.Source), uint32(len(row.Message))} {
		dst = order.AppendUint32(dst, n)
	}
	return append(dst, row.Message...)
}

func (s *sources) cutRow(data []byte) (row Row, rest []byte) {
	row.Position = record.Position{Commit: record.LSN(order.Uint64(data)), Ordinal: int64(order.Uint64(data[8:]))}
	row.LSN, row.CommitTime = record.LSN(order.Uint64(data[16:])), int64(order.Uint64(data[24:]))
	row.XID, row.Source = order.Uint32(data[32:]), s.list[order.Uint32(data[36:])]
	end := headerBytes + int(order.Uint32(data[40:]))
	row.Message = data[headerBytes:end]
	return row, data[end:]
}

// Park adds a copy of a row.
func (l *Lane) Park(row Row) {
	if last := len(l.entries) - 1; last < 0 || !l.entries[last].rows.takes(headerBytes+len(row.Message)) {
		l.add(entry{at: row.Origin, rows: l.set.store.newRun()})
	}
	r := l.entries[len(l.entries)-1].rows
	l.set.store.grow(r, l.sources.appendRow(r.data, row))
}

// Window is the rows that come first in a lane. It is valid until the lane waits or drops any.
type Window struct {
	sources *sources
	data    []byte
	// Next is the place of the entry that follows them, or zero.
	Next record.Origin
}

// Rows returns the rows that come first, of which there is at least one. Only takeRows may call it.
func (l *Lane) Rows() (Window, error) {
	data, err := l.set.store.read(l.entries[0].rows)
	w := Window{sources: &l.sources, data: data}
	if len(l.entries) > 1 {
		w.Next = l.entries[1].at
	}
	return w, err
}

// EachRow calls visit for the rows that the lane has now, and lets the other lanes have their turns meanwhile.
func (l *Lane) EachRow(visit func(Row) error) error {
	for i := range len(l.entries) {
		if l.entries[i].rows == nil {
			continue
		}
		if err := l.Turn(); err != nil {
			return err
		}
		data, err := l.set.store.read(l.entries[i].rows)
		if err != nil {
			return err
		}
		for row := range (Window{sources: &l.sources, data: data}).All() {
			if err := visit(row); err != nil {
				return err
			}
		}
	}
	return nil
}

// First is the window's first row.
func (w Window) First() Row {
	row, _ := w.sources.cutRow(w.data)
	return row
}

// All yields the rows in order.
func (w Window) All() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for data := w.data; len(data) > 0; {
			var row Row
			if row, data = w.sources.cutRow(data); !yield(row) {
				return
			}
		}
	}
}

// Drop removes the first n rows of a window.
func (l *Lane) Drop(w Window, n int) {
	first, rest := &l.entries[0], w.data
	for range n {
		_, rest = w.sources.cutRow(rest)
	}
	if len(rest) == 0 {
		l.set.store.free(first.rows)
		l.dropFirst()
		return
	}
	next, _ := w.sources.cutRow(rest)
	first.at = next.Origin
	first.rows.start += len(w.data) - len(rest)
}

package keyindex

import (
	"context"
	"errors"
	"maps"
	"slices"

	"pgcdc/record"
)

// Gone keys come in batches of this size.
const (
	goneKeys  = 5000
	goneBytes = 2 << 20
)

// pagesAtOnce bounds the marks in memory to 32 MiB. A topic whose keys are spread over more
// than those 268 million offsets takes more than one pass over its index.
var pagesAtOnce = 8192

// Gone calls each with batches of the keys whose last records are before some offsets,
// as rows of the codec. With unmetOnly, it leaves out those that the comparison has met.
func (s *Session) Gone(ctx context.Context, before []int64, unmetOnly bool, each func(keys []record.Row) error) (err error) {
	var marked map[page]bool
	if unmetOnly {
		if marked, err = s.markedPages(); err != nil {
			return err
		}
	}
	left := slices.Collect(maps.Keys(marked))
	for first := true; first || len(left) > 0; first = false {
		n := min(len(left), pagesAtOnce)
		marks, err := s.loadMarks(left[:n])
		if err != nil {
			return err
		}
		left = left[n:]
		err = s.eachKey(ctx, each, func(partition int, offset int64) bool {
			if offset >= before[partition] || !s.retains(partition, offset) {
				return false
			}
			p, bit := pageOf(partition, offset)
			if bits := marks[p]; bits != nil {
				return bits[bit/64]&(1<<(bit%64)) == 0
			}
			return first && !marked[p]
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// eachKey gives batches of the keys whose last records' places are wanted.
func (s *Session) eachKey(ctx context.Context, each func([]record.Row) error, wanted func(partition int, offset int64) bool) (err error) {
	prefix, route := s.id.prefix(kindEntry), s.topic.Route
	entries, err := s.disk.scan(prefix)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.disk.fail(entries.Close())) }()
	var batch []record.Row
	var key []byte
	size := 0
	for entries.First(); entries.Valid() && ctx.Err() == nil; entries.Next() {
		if key, err = route.Format.AppendUnsorted(key[:0], entries.Key()[len(prefix):]); err != nil {
			return s.disk.fail(err)
		}
		if !wanted(route.PartitionOf(key), parseEntry(entries.Value()).offset) {
			continue
		}
		// A key that cannot be decoded is another producer's.
		if row, err := route.Format.DecodeKey(slices.Clone(key)); err == nil {
			batch, size = append(batch, row), size+row.Footprint()
		}
		if len(batch) == goneKeys || size >= goneBytes {
			if err := each(batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	if ctx.Err() != nil || len(batch) == 0 {
		return ctx.Err()
	}
	return each(batch)
}

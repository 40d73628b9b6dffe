package keyindex

import (
	"bytes"
	"context"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"pgcdc/emit"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// Rows are some rows of a table, on their way to being compared. The zero value is empty.
type Rows struct {
	preview emit.Preview
	keys    []byte
	rows    []comparedRow
	added   int
	marks   []byte
}

type comparedRow struct {
	key []byte // sortable
	// place is its number among the rows added.
	place, partition int
	digest           uint64
	// unfit says that it cannot be encoded, and so differs from any record.
	unfit bool
}

// Add adds a row as it would be published. The zero Row stands for one that would not be.
func (s *Session) Add(to *Rows, row record.Row) {
	compared, route := comparedRow{place: to.added}, s.topic.Route
	to.added++
	if !row.Exists() {
		return
	}
	r := to.preview.Record(route, row)
	if start := len(to.keys); r.Key != nil {
		to.keys, _ = route.Format.AppendSortable(to.keys, r.Key) // the codec has just written it
		compared.key = to.keys[start:]
	}
	compared.partition = route.PartitionOf(r.Key)
	var fits bool
	compared.digest, fits = s.digests.Of(r)
	compared.unfit = !fits
	to.rows = append(to.rows, compared)
}

// Compare marks the rows' keys as met, and empties rows. It returns the places of those
// that differ from their keys' last records, in order.
func (s *Session) Compare(ctx context.Context, rows *Rows) (differing []int, _ state.Receipt, err error) {
	defer func() { rows.keys, rows.rows, rows.marks, rows.added = rows.keys[:0], rows.rows[:0], rows.marks[:0], 0 }()
	slices.SortFunc(rows.rows, func(a, b comparedRow) int { return bytes.Compare(a.key, b.key) })
	limit := s.id.prefix(kindEntry)
	entries, err := s.disk.scan(limit)
	if err != nil {
		return nil, state.Receipt{}, err
	}
	prefixBytes, inStep, seeks := len(limit), false, 0
	for _, row := range rows.rows {
		// Without a limit, each search would step over all the deleted keys that follow.
		limit = append(append(limit[:prefixBytes], row.key...), 0)
		key := limit[:len(limit)-1]
		// Where a table is in the order of its key, the next entry is the one, and costs less than a seek.
		found := inStep && entries.NextWithLimit(limit) == pebble.IterValid && bytes.Equal(entries.Key(), key)
		if !found && entries.Error() == nil {
			seeks++
			found = entries.SeekGEWithLimit(key, limit) == pebble.IterValid && bytes.Equal(entries.Key(), key)
		}
		if entries.Error() != nil {
			break
		}
		inStep = found
		if found {
			e := parseEntry(entries.Value())
			rows.marks = appendMark(rows.marks, row.partition, e.offset)
			found = e.digest == row.digest && s.retains(row.partition, e.offset)
		}
		if !found || row.unfit {
			differing = append(differing, row.place)
		}
	}
	if err := s.disk.fail(entries.Close()); err != nil {
		return nil, state.Receipt{}, err
	}
	s.scattered = seeks > len(rows.rows)/2
	slices.Sort(differing)
	receipt, err := s.mark(ctx, rows.marks)
	return differing, receipt, err
}

// retains reports whether the topic still has an offset, unless compaction has taken it.
func (s *Session) retains(partition int, offset int64) bool { return offset >= s.firsts[partition] }

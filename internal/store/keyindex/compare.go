package keyindex

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// Gone keys come in batches of this size.
const (
	goneKeys  = 5000
	goneBytes = 2 << 20
)

// ErrMarksLost means that a comparison has to start again.
var ErrMarksLost = errors.New("the key index lacks the keys that the comparison has met")

// BeginComparison forgets the keys that earlier comparisons have met.
func (s *Session) BeginComparison(ctx context.Context) (state.Receipt, error) {
	s.marking.Lock()
	defer s.marking.Unlock()
	batch := s.disk.NewBatch()
	defer batch.Close()
	s.id.remove(batch, kindMark, kindEnd)
	return s.sign(ctx, batch, 1)
}

// ResumeComparison fails with [ErrMarksLost] unless the index has every mark up to a receipt.
func (s *Session) ResumeComparison(last state.Receipt) error {
	s.marking.Lock()
	defer s.marking.Unlock()
	receipts, err := s.disk.scan(s.id.prefix(kindReceipt))
	if err != nil {
		return err
	}
	var count uint64
	found := false
	for receipts.First(); receipts.Valid() && bytes.Equal(receipts.Key(), s.receiptKey(count+1)); receipts.Next() {
		count++
		found = found || count == last.Number && string(receipts.Value()) == last.Nonce
	}
	if err := s.disk.fail(receipts.Close()); err != nil || found {
		s.receipts = count
		return err
	}
	return ErrMarksLost
}

func (s *Session) receiptKey(number uint64) []byte {
	return binary.BigEndian.AppendUint64(s.id.prefix(kindReceipt), number)
}

// sign writes a batch with a receipt. The caller holds the lock on marking, so a job
// that has been cancelled writes nothing once its successor has begun.
func (s *Session) sign(ctx context.Context, batch *pebble.Batch, number uint64) (state.Receipt, error) {
	receipt := state.Receipt{Number: number, Nonce: rand.Text()}
	set(batch, s.receiptKey(number), []byte(receipt.Nonce))
	if err := ctx.Err(); err != nil {
		return receipt, err
	}
	err := s.disk.write(batch, pebble.Sync)
	if err == nil {
		s.receipts = number
	}
	return receipt, err
}

// Rows are some rows of a table, on their way to being compared. The zero value is empty.
type Rows struct {
	preview emit.Preview
	keys    []byte
	rows    []comparedRow
	added   int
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
		to.keys, _ = route.Codec.AppendSortable(to.keys, r.Key) // the codec has just written it
		compared.key = to.keys[start:]
	}
	if s.firsts != nil {
		compared.partition = kafka.PartitionOf(r.Key, route.Topic.Partitions)
	}
	var fits bool
	compared.digest, fits = s.digests.Of(r)
	compared.unfit = !fits
	to.rows = append(to.rows, compared)
}

// Compare marks the rows' keys as met, and empties rows. It returns the places of those
// that differ from their keys' last records, in order.
func (s *Session) Compare(ctx context.Context, rows *Rows) (differing []int, _ state.Receipt, err error) {
	defer func() { rows.keys, rows.rows, rows.added = rows.keys[:0], rows.rows[:0], 0 }()
	slices.SortFunc(rows.rows, func(a, b comparedRow) int { return bytes.Compare(a.key, b.key) })
	key, mark := s.id.prefix(kindEntry), s.id.prefix(kindMark)
	entries, err := s.disk.scan(key)
	if err != nil {
		return nil, state.Receipt{}, err
	}
	batch, prefixBytes := s.disk.NewBatch(), len(key)
	defer batch.Close()
	for _, row := range rows.rows {
		key = append(key[:prefixBytes], row.key...)
		// The next entry is mostly the one, and a step costs less than a seek.
		found := entries.Valid() && entries.Next() && bytes.Equal(entries.Key(), key) || entries.SeekGE(key) && bytes.Equal(entries.Key(), key)
		if entries.Error() != nil {
			break
		}
		if found {
			mark = append(mark[:prefixBytes], row.key...)
			set(batch, mark, nil)
		}
		if !found || row.unfit || !s.holds(parseEntry(entries.Value()), row) {
			differing = append(differing, row.place)
		}
	}
	if err := s.disk.fail(entries.Close()); err != nil {
		return nil, state.Receipt{}, err
	}
	slices.Sort(differing)
	s.marking.Lock()
	defer s.marking.Unlock()
	receipt, err := s.sign(ctx, batch, s.receipts+1)
	return differing, receipt, err
}

func (s *Session) holds(e entry, row comparedRow) bool {
	return e.digest == row.digest && (s.firsts == nil || e.offset >= s.firsts[row.partition])
}

// Gone calls each with batches of the keys whose last records are before some offsets,
// as rows of the codec. With unmetOnly, it leaves out those that the comparison has met.
func (s *Session) Gone(ctx context.Context, before []int64, unmetOnly bool, each func(keys []record.Row) error) (err error) {
	entries, err := s.disk.scan(s.id.prefix(kindEntry))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.disk.fail(entries.Close())) }()
	marks, err := s.disk.scan(s.id.prefix(kindMark))
	if err != nil {
		return err
	}
	defer marks.Close()
	prefixBytes := len(s.id.prefix(kindEntry))
	var batch []record.Row
	size := 0
	marks.First()
	for entries.First(); entries.Valid() && ctx.Err() == nil; entries.Next() {
		sortable := entries.Key()[prefixBytes:]
		for marks.Valid() && bytes.Compare(marks.Key()[prefixBytes:], sortable) < 0 {
			marks.Next()
		}
		if unmetOnly && marks.Valid() && bytes.Equal(marks.Key()[prefixBytes:], sortable) {
			continue
		}
		// A mark that cannot be read must not pass for one that is not there.
		if err := s.disk.fail(marks.Error()); err != nil {
			return err
		}
		key, err := s.keyIfBefore(sortable, parseEntry(entries.Value()).offset, before)
		if key.Exists() {
			batch, size = append(batch, key), size+key.Footprint()
		}
		if err == nil && (len(batch) == goneKeys || size >= goneBytes) {
			err, batch, size = each(batch), nil, 0
		}
		if err != nil {
			return err
		}
	}
	if ctx.Err() != nil || len(batch) == 0 {
		return ctx.Err()
	}
	return each(batch)
}

// keyIfBefore decodes a key whose last record is on the topic, and before its partition's offset.
func (s *Session) keyIfBefore(sortable []byte, offset int64, before []int64) (record.Row, error) {
	route := s.topic.Route
	key, err := route.Codec.AppendUnsorted(nil, sortable)
	if err != nil {
		return record.Row{}, s.disk.fail(err)
	}
	partition := kafka.PartitionOf(key, route.Topic.Partitions)
	if offset >= before[partition] || s.firsts != nil && offset < s.firsts[partition] {
		return record.Row{}, nil
	}
	row, _ := route.Codec.DecodeKey(key) // one that cannot be decoded is another producer's
	return row, nil
}

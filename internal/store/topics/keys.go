package topics

import (
	"bytes"
	"context"
	"errors"

	"pgcdc/catalog"
	"pgcdc/emit/codec"
	"pgcdc/emit/kafka"
	"pgcdc/internal/store/cachedir"
	"pgcdc/internal/store/fold"
	"pgcdc/record"
)

// Keys come in batches of this size.
const (
	batchKeys  = 2000
	batchBytes = 512 << 10
)

// Scan finds the keys that a topic holds.
type Scan struct {
	Kafka *kafka.Client
	Topic string
	// Versions are those on the topic, and Format that of the keys to give.
	Versions catalog.History
	Format   *codec.Format
	// From are offsets before which no key is left, or nil.
	From []int64
	// CacheDir has its temporary files.
	CacheDir string
}

// Keys calls each with batches of the keys whose last record is no delete. It returns
// the offsets up to which it read. Records of other producers are left alone. Its memory
// does not grow with the topic.
func (s Scan) Keys(ctx context.Context, each func(keys []record.Row) error) (ends []int64, err error) {
	digests, err := NewDigests(s.Versions)
	if err != nil {
		return nil, err
	}
	spans, err := s.Kafka.Offsets(ctx, s.Topic)
	if err != nil {
		return nil, err
	}
	for partition, span := range spans {
		from := span.First
		if partition < len(s.From) {
			from = s.From[partition]
		}
		if from < span.End {
			if err := s.partition(ctx, digests, partition, from, span.End, each); err != nil {
				return nil, err
			}
		}
		ends = append(ends, span.End)
	}
	return ends, nil
}

func (s Scan) partition(ctx context.Context, digests *Digests, partition int, from, end int64, each func([]record.Row) error) error {
	keys, live := fold.New(nil).In(s.CacheDir, cachedir.Fix), []byte{1}
	defer keys.Close()
	err := s.Kafka.Read(ctx, s.Topic, partition, from, end, func(r kafka.Record) error {
		if _, hasRow := digests.Of(r); hasRow {
			return keys.Put(r.Key, live)
		}
		return keys.Put(r.Key, nil)
	})
	if err != nil {
		return err
	}
	var batch []record.Row
	size := 0
	err = keys.Each(func(key, verdict []byte) error {
		if len(verdict) == 0 {
			return nil
		}
		row, err := s.Format.DecodeKey(bytes.Clone(key))
		if errors.Is(err, codec.ErrForeign) {
			return nil
		}
		batch, size = append(batch, row), size+row.Footprint()
		if err == nil && (len(batch) >= batchKeys || size >= batchBytes) {
			err, batch, size = each(batch), nil, 0
		}
		return err
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	return each(batch)
}

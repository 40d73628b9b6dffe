package keyindex

import (
	"bytes"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"pgcdc/emit/kafka"
)

// Place is where a key's last record is. It is not Found if that is a delete, or there is none.
type Place struct {
	Partition int
	Offset    int64
	Found     bool
}

// Find looks up a key, as the codec encodes it.
func (s *Session) Find(key []byte) (place Place, err error) {
	route := s.topic.Route
	sortable, err := route.Format.AppendSortable(s.id.prefix(kindEntry), key)
	if err != nil {
		return place, nil //nolint:nilerr // no record has a key that the codec cannot read
	}
	place.Partition = route.PartitionOf(key)
	err = s.disk.get(sortable, func(value []byte) error {
		place.Offset = parseEntry(value).offset
		place.Found = s.retains(place.Partition, place.Offset)
		return nil
	})
	return place, err
}

// Read calls each with the record at every place that has the key given for it. It reads
// several partitions at once, so each must be safe for concurrent use.
func (s *Session) Read(ctx context.Context, keys map[Place][]byte, each func(Place, kafka.Record) error) error {
	offsets := map[int][]int64{}
	for place := range keys {
		offsets[place.Partition] = append(offsets[place.Partition], place.Offset)
	}
	readers, reading := errgroup.WithContext(ctx)
	readers.SetLimit(maxReaders)
	for partition, wanted := range offsets {
		slices.Sort(wanted)
		readers.Go(func() error {
			return s.topic.Kafka.ReadAt(reading, s.topic.Route.Topic.Name, partition, wanted, func(r kafka.Record) error {
				if place := (Place{partition, r.Offset, true}); bytes.Equal(r.Key, keys[place]) {
					return each(place, r)
				}
				return nil
			})
		})
	}
	return readers.Wait()
}

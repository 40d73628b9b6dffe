package kafka

import (
	"bytes"
	"time"

	"github.com/segmentio/kafka-go/compress"
)

// Record is a committed record. Its slices are valid only during the callback
// that receives it. A nil Key or Value is null.
type Record struct {
	Partition  int
	Offset     int64
	Time       time.Time
	Key, Value []byte
	Headers    []Header
}

// scanner yields the committed records of fetched batches, from next up to end.
type scanner struct {
	partition int
	next, end int64
	yield     func(Record) bool // false stops the scan
	stopped   bool

	inflated bytes.Buffer
	headers  []Header
}

func (s *scanner) done() bool { return s.stopped || s.next >= s.end }

func (s *scanner) scan(f fetched) error {
	aborting := map[int64]bool{} // producers whose current transaction was aborted
	for batch, rest := cutBatch(f.batches); batch != nil && !s.done(); batch, rest = cutBatch(rest) {
		header, err := parseBatchHeader(batch)
		if err != nil {
			return err
		}
		for ; len(f.aborted) > 0 && f.aborted[0].firstOffset < header.end(); f.aborted = f.aborted[1:] {
			aborting[f.aborted[0].producerID] = true
		}
		switch {
		case header.attributes&controlBit != 0:
			delete(aborting, header.producerID)
		case header.attributes&transactionalBit != 0 && aborting[header.producerID]:
		case header.count > 0 && header.end() > s.next:
			if err := s.scanRecords(header, batch[batchHeaderSize:]); err != nil {
				return err
			}
		}
		s.next = max(s.next, header.end())
	}
	return nil
}

func (s *scanner) scanRecords(header batchHeader, body []byte) error {
	data, err := decompress(&s.inflated, body, compress.Compression(header.attributes&compressionBits))
	if err != nil {
		return err
	}
	records := cursor{data: data}
	for range header.count {
		record, ok := s.parseRecord(header, records.take(records.varint()))
		switch {
		case !ok:
			return errCorrupt
		case record.Offset < s.next:
			continue
		case record.Offset >= s.end:
			return nil
		}
		s.next = record.Offset + 1
		s.stopped = !s.yield(record)
		if s.stopped {
			return nil
		}
	}
	return nil
}

func (s *scanner) parseRecord(header batchHeader, data []byte) (Record, bool) {
	c := cursor{data: data}
	c.take(1) // attributes
	millis := header.baseTime + c.varint()
	if header.attributes&logAppendTimeBit != 0 {
		millis = header.maxTime
	}
	record := Record{Partition: s.partition, Time: time.UnixMilli(millis), Offset: header.baseOffset + c.varint()}
	record.Key = c.nullable(c.varint())
	record.Value = c.nullable(c.varint())
	for i, n := 0, c.varint(); int64(i) < n && !c.bad; i++ {
		if i == len(s.headers) {
			s.headers = append(s.headers, Header{})
		}
		// Records tend to repeat their header keys, which then cost no allocation.
		if key := c.take(c.varint()); s.headers[i].Key != string(key) {
			s.headers[i].Key = string(key)
		}
		s.headers[i].Value = c.nullable(c.varint())
		record.Headers = s.headers[: i+1 : i+1]
	}
	return record, !c.bad
}

package kafka

import (
	"cmp"
	"errors"
	"slices"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
)

const (
	fetchVersion     = 10 // the first that may carry zstd
	minFetchBytes    = 32 << 10
	sharedFetchBytes = 128 << 10
	maxFetchBytes    = 4 << 20 // A larger first batch is sent all the same.
	fetchWaitMs      = 500     // A record ends the wait at once.
)

// fetched is the answer for one partition.
type fetched struct {
	throttleMs int32
	code       int16
	aborted    []abortedTransaction // by first offset
	batches    []byte
}

type abortedTransaction struct{ producerID, firstOffset int64 }

// fetch returns the response to a read from offset, in buffer if it fits.
func (c *conn) fetch(id partitionID, offset int64, limit int32, isolation int8, buffer []byte) ([]byte, error) {
	if _, err := c.version(protocol.Fetch, fetchVersion, fetchVersion); err != nil {
		return nil, err
	}
	return c.exchange(&fetch.Request{
		ReplicaID: -1, MaxWaitTime: fetchWaitMs, MinBytes: 1, IsolationLevel: isolation, SessionEpoch: -1,
		// Only the partition's limit may truncate the answer: on reaching this one,
		// kfake leaves out the list of aborted transactions.
		MaxBytes: maxInflated,
		Topics: []fetch.RequestTopic{{Topic: id.topic, Partitions: []fetch.RequestPartition{
			{Partition: id.partition, CurrentLeaderEpoch: -1, FetchOffset: offset, LogStartOffset: -1, PartitionMaxBytes: limit},
		}}},
	}, fetchVersion, buffer)
}

// parseFetch reads a response in place. kafka-go's decoder would allocate for
// every record, and hide where a compacted batch ends.
func parseFetch(frame []byte) (fetched, error) {
	c := cursor{data: frame}
	c.take(frameHeaderSize)
	f := fetched{throttleMs: int32(c.fixed(4)), code: int16(c.fixed(2))}
	c.take(4) // session

	// A client over its quota is answered with no topic.
	topics := c.fixed(4)
	if f.code == 0 && topics > 0 {
		c.take(c.fixed(2)) // topic
		c.take(4 + 4)      // number of partitions, partition
		f.code = int16(c.fixed(2))
		c.take(8 + 8 + 8) // high watermark, last stable offset, log start
		for n := c.fixed(4); n > 0 && !c.bad; n-- {
			f.aborted = append(f.aborted, abortedTransaction{producerID: c.fixed(8), firstOffset: c.fixed(8)})
		}
		f.batches = c.nullable(c.fixed(4))
	}
	if c.bad {
		return fetched{}, errors.New("the broker's answer to a fetch is cut short")
	}
	slices.SortFunc(f.aborted, func(a, b abortedTransaction) int { return cmp.Compare(a.firstOffset, b.firstOffset) })
	return f, nil
}

package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"pgcdc/record/fault"
)

// Where the fields of a version 2 record batch start.
const (
	atBaseOffset      = 0
	atLength          = 8 // of everything after this field
	atLeaderEpoch     = 12
	atMagic           = 16
	atCRC             = 17 // of everything after this field
	atAttributes      = 21
	atLastOffsetDelta = 23
	atBaseTime        = 27
	atMaxTime         = 35
	atProducerID      = 43
	atProducerEpoch   = 51
	atBaseSequence    = 53
	atCount           = 57
	batchHeaderSize   = 61
)

// The bits of a batch's attributes.
const (
	compressionBits  = 0x07
	logAppendTimeBit = 0x08
	transactionalBit = 0x10
	controlBit       = 0x20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errCorrupt = errors.New("corrupt record batch")
)

type batchHeader struct {
	baseOffset        int64
	attributes        uint16
	lastOffsetDelta   int32
	baseTime, maxTime int64
	producerID        int64
	producerEpoch     int16
	baseSequence      int32
	count             int32
}

// seal writes h over the start of batch, whose records must be in place.
func (h batchHeader) seal(batch []byte) {
	be := binary.BigEndian
	be.PutUint64(batch[atBaseOffset:], uint64(h.baseOffset))
	be.PutUint32(batch[atLength:], uint32(len(batch)-atLeaderEpoch))
	be.PutUint32(batch[atLeaderEpoch:], ^uint32(0))
	batch[atMagic] = 2
	be.PutUint16(batch[atAttributes:], h.attributes)
	be.PutUint32(batch[atLastOffsetDelta:], uint32(h.lastOffsetDelta))
	be.PutUint64(batch[atBaseTime:], uint64(h.baseTime))
	be.PutUint64(batch[atMaxTime:], uint64(h.maxTime))
	be.PutUint64(batch[atProducerID:], uint64(h.producerID))
	be.PutUint16(batch[atProducerEpoch:], uint16(h.producerEpoch))
	be.PutUint32(batch[atBaseSequence:], uint32(h.baseSequence))
	be.PutUint32(batch[atCount:], uint32(h.count))
	be.PutUint32(batch[atCRC:], crc32.Checksum(batch[atAttributes:], castagnoli))
}

// cutBatch splits the first batch off data. It returns no batch if data holds
// only the start of one, which is how a broker ends a full answer.
func cutBatch(data []byte) (batch, rest []byte) {
	if len(data) < atLeaderEpoch {
		return nil, nil
	}
	size := atLeaderEpoch + int64(binary.BigEndian.Uint32(data[atLength:]))
	if size > int64(len(data)) {
		return nil, nil
	}
	return data[:size], data[size:]
}

func parseBatchHeader(batch []byte) (batchHeader, error) {
	be := binary.BigEndian
	if len(batch) > atMagic && batch[atMagic] != 2 {
		return batchHeader{}, fault.Permanent(fmt.Errorf("records have format version %d, not 2", batch[atMagic]), "use a topic that was written by Kafka 0.11 or later")
	}
	if len(batch) < batchHeaderSize || be.Uint32(batch[atCRC:]) != crc32.Checksum(batch[atAttributes:], castagnoli) {
		return batchHeader{}, errCorrupt
	}
	return batchHeader{
		baseOffset:      int64(be.Uint64(batch[atBaseOffset:])),
		attributes:      be.Uint16(batch[atAttributes:]),
		lastOffsetDelta: int32(be.Uint32(batch[atLastOffsetDelta:])),
		baseTime:        int64(be.Uint64(batch[atBaseTime:])),
		maxTime:         int64(be.Uint64(batch[atMaxTime:])),
		producerID:      int64(be.Uint64(batch[atProducerID:])),
		producerEpoch:   int16(be.Uint16(batch[atProducerEpoch:])),
		baseSequence:    int32(be.Uint32(batch[atBaseSequence:])),
		count:           int32(be.Uint32(batch[atCount:])),
	}, nil
}

// end is the offset after the batch, whatever compaction has removed from its tail.
func (h batchHeader) end() int64 { return h.baseOffset + int64(h.lastOffsetDelta) + 1 }

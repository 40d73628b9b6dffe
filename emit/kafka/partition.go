package kafka

import (
	"encoding/binary"
	"fmt"
)

type partitionID struct {
	topic     string
	partition int32
}

func (id partitionID) String() string {
	return fmt.Sprintf("topic %s partition %d", id.topic, id.partition)
}

// PartitionOf returns the partition that Java's producer chooses for key.
func PartitionOf(key []byte, partitions int) int {
	if partitions <= 1 {
		return 0
	}
	return int(murmur2(key) & 0x7fffffff % uint32(partitions))
}

func murmur2(data []byte) uint32 {
	const seed, m = 0x9747b28c, 0x5bd1e995
	h := seed ^ uint32(len(data))
	for ; len(data) >= 4; data = data[4:] {
		k := binary.LittleEndian.Uint32(data) * m
		h = h*m ^ (k^k>>24)*m
	}
	if len(data) > 0 {
		for i, b := range data {
			h ^= uint32(b) << (8 * i)
		}
		h *= m
	}
	h = (h ^ h>>13) * m
	return h ^ h>>15
}

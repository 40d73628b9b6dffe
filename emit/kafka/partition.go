package kafka

import (
	"fmt"
	"sync/atomic"

	kafkago "github.com/segmentio/kafka-go"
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
	// Consistent hashes a nil key like an empty one, where the default picks at random.
	return kafkago.Murmur2Balancer{Consistent: true}.Balance(kafkago.Message{Key: key}, partitionNumbers(partitions)...)
}

// sharedNumbers holds 0, 1, 2 and so on. A stored slice is never changed.
var sharedNumbers atomic.Pointer[[]int]

// partitionNumbers returns 0 to n-1. It allocates only for a larger n than any before.
func partitionNumbers(n int) []int {
	if numbers := sharedNumbers.Load(); numbers != nil && len(*numbers) >= n {
		return (*numbers)[:n]
	}
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	sharedNumbers.Store(&numbers)
	return numbers
}

package kafka

import (
	"io"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
)

func TestLossOfLeaderAndCoordinator(t *testing.T) {
	cluster := startKafka(t, testbed.KafkaOptions{Brokers: 3, Settings: map[string]string{
		"broker.session.timeout.ms": "2000", "broker.heartbeat.interval.ms": "300",
	}})
	b, id := newBench(t, cluster.Brokers()), unique()
	producer := b.producer(id)
	var topic *Topic
	for range 3 {
		topics, err := b.EnsureTopics(b.ctx, TopicSpec{Name: unique(), Partitions: 3, ReplicationFactor: 3})
		require.NoError(t, err)
		topic = &topics[0]
		require.NoError(t, producer.Commit(b.ctx, numbered(topic, 0)), "a new topic costs no commit")
	}
	want := []string{"0"}
	commitUpTo := func(last int) {
		for n := len(want); n <= last; n++ {
			require.NoError(t, producer.Commit(b.ctx, numbered(topic, n)))
			want = append(want, strconv.Itoa(n))
		}
	}
	commitUpTo(20)

	// The reader is in the middle of a partition that the victim leads, and knows no other seed.
	victim, led := producer.coordinator, slices.Index(producer.leaders[topic.Name], producer.coordinator)
	var read []string
	err := dial(t, Config{Brokers: []string{victim}}).Read(b.ctx, topic.Name, led, 0, math.MaxInt64, func(r Record) error {
		read = append(read, string(r.Value))
		if len(read) == 1 {
			cluster.Kill(slices.Index(cluster.Brokers(), victim))
			requireTransient(t, producer.Commit(b.ctx, numbered(topic, -1)))
			producer = b.producer(id)
			commitUpTo(40)
		}
		if string(r.Value) == "40" {
			return io.EOF
		}
		return nil
	})
	require.Same(t, io.EOF, err)
	require.Equal(t, want, read)
	for _, records := range b.witnessed(topic) {
		require.Equal(t, want, valuesOf(records))
	}
}

func numbered(topic *Topic, n int) *Transaction {
	var t Transaction
	for partition := range topic.Partitions {
		t.Append(topic, partition, nil, []byte(strconv.Itoa(n)))
	}
	return &t
}

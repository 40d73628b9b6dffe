package kafka

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
)

// It provokes a fault of Kafka 4.4, and fails at the read on a broker that lacks it.
func TestTransactionsWhoseMarkersKafkaLoses(t *testing.T) {
	cluster := startKafka(t, testbed.KafkaOptions{Brokers: 3, Settings: map[string]string{
		"broker.session.timeout.ms": "2000", "broker.heartbeat.interval.ms": "300", "transaction.state.log.num.partitions": "1",
	}})
	b := newBench(t, cluster.Brokers())
	b.ctx = t.Context() // a broker's restart is slow on a busy machine
	topics, err := b.EnsureTopics(b.ctx, TopicSpec{Name: "aborted", Partitions: 3, ReplicationFactor: 1}, TopicSpec{Name: "committed", Partitions: 3, ReplicationFactor: 1})
	require.NoError(t, err)
	aborted, committed := &topics[0], &topics[1]

	// Each topic has a producer of its own name, and a partition on each broker.
	leaveOpen := func(topic *Topic) (p *Producer, first, second Stamp) {
		p = b.producer(topic.Name)
		one, two := numbered(topic, 1), numbered(topic, 2)
		first, second = p.Stamp(one), p.Stamp(two)
		require.NoError(t, p.Commit(b.ctx, one))
		require.NoError(t, p.addPartitions(b.ctx, partitionsOf(two)))
		require.NoError(t, p.deliverAll(b.ctx, two))
		return p, first, second
	}
	_, beforeAbort, _ := leaveOpen(aborted)
	committer, _, lastCommit := leaveOpen(committed)

	victim := slices.IndexFunc(cluster.Brokers(), func(address string) bool { return address != committer.coordinator })
	cluster.Kill(victim)
	require.NoError(t, retry(b.ctx, time.Minute, func(error) bool { return true }, func() error {
		l, err := b.layoutAt(b.ctx, committer.coordinator, committed.Name)
		if err == nil && len(l.brokers) == 3 {
			return context.DeadlineExceeded
		}
		return err
	}), "the coordinator has not heard that the broker is gone")
	require.NoError(t, committer.end(b.ctx, true))
	successors := map[*Topic]*Producer{aborted: b.producer(aborted.Name), committed: b.producer(committed.Name)}
	require.NoError(t, cluster.Restart(victim))

	b.hangsAfter = time.Millisecond
	hanging := slices.Index(committer.leaders[committed.Name], cluster.Brokers()[victim])
	spans, err := b.Offsets(b.ctx, committed.Name)
	require.NoError(t, err)
	err = b.Read(b.ctx, committed.Name, hanging, 0, spans[hanging].End, func(Record) error { return nil })
	requireTransient(t, err)
	require.ErrorContains(t, err, "lost its marker")

	successors[aborted].Succeed(beforeAbort)
	successors[committed].Succeed(lastCommit)
	for topic, want := range map[*Topic][]string{aborted: {"1", "3"}, committed: {"1", "2", "3"}} {
		require.NoError(t, successors[topic].Commit(b.ctx, numbered(topic, 3)))
		for _, records := range b.witnessed(topic) {
			require.Equal(t, want, valuesOf(records), topic.Name)
		}
	}
}

func TestOnlyTransactionsAfterTheLastCommitCountAsAborted(t *testing.T) {
	p := &Producer{writer: writer{producerID: 7, producerEpoch: 5}}
	p.Succeed(Stamp{Producer: 7, Epoch: 3, Time: 100})
	batch := func(producer int64, epoch int16, time int64, attributes uint16) batchHeader {
		return batchHeader{producerID: producer, producerEpoch: epoch, baseTime: time, attributes: transactionalBit | attributes}
	}
	require.True(t, p.wasAborted(batch(7, 3, 101, 0)))
	require.True(t, p.wasAborted(batch(7, 4, 50, 0)), "a later epoch, on a machine whose clock is behind")
	require.False(t, p.wasAborted(batch(7, 3, 100, 0)))
	require.False(t, p.wasAborted(batch(7, 2, 200, 0)), "an earlier epoch")
	require.False(t, p.wasAborted(batch(7, 5, 200, 0)), "its own, whose marker is on its way")
	require.False(t, p.wasAborted(batch(8, 4, 200, 0)), "another producer")
	require.False(t, p.wasAborted(batch(7, 3, 101, logAppendTimeBit)), "the broker's time")
}

package kafka

import (
	"fmt"
	"testing"

	"pgcdc/record/fault"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

func TestTopicLifeCycle(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bench) {
		old, name := b.topic(2, map[string]string{maxMessageBytes: "9000000", "segment.bytes": "2000000"}), unique()
		require.Equal(t, 2_000_000, old.MaxMessageBytes)
		spec := TopicSpec{Name: name, Settings: map[string]string{"cleanup.policy": "compact"}}
		topics, err := b.EnsureTopics(b.ctx, spec, TopicSpec{Name: old.Name, Partitions: 7}, spec)
		require.NoError(t, err)
		require.Equal(t, []Topic{topics[0], *old, topics[0]}, topics)
		require.Equal(t, "compact", topics[0].Settings["cleanup.policy"])
		require.Equal(t, defaultMaxMessageBytes, topics[0].MaxMessageBytes)
		listed, err := b.admin().ListTopics(b.ctx, name)
		require.NoError(t, err)
		require.Len(t, listed[name].Partitions, topics[0].Partitions)

		require.NoError(t, b.DeleteTopics(b.ctx, name, "absent"))
		described, err := b.DescribeTopics(b.ctx, name, old.Name, "absent")
		require.NoError(t, err)
		require.Equal(t, map[string]Topic{old.Name: *old}, described)
		topics, err = b.EnsureTopics(b.ctx, TopicSpec{Name: name, Partitions: 3})
		require.NoError(t, err)
		require.Equal(t, 3, topics[0].Partitions)
	})
}

func TestBadTopicsArePermanentErrors(t *testing.T) {
	b := onKafka(t)
	_, err := b.EnsureTopics(b.ctx, TopicSpec{Name: "colliding.name"})
	require.NoError(t, err)
	for mention, spec := range map[string]TopicSpec{
		"letters":          {Name: "no spaces"},
		"colliding.name":   {Name: "colliding_name"},
		"no more replicas": {Name: unique(), ReplicationFactor: 3},
		"one partition":    {Name: unique(), Partitions: -2},
		CleanupPolicy:      {Name: unique(), Settings: map[string]string{CleanupPolicy: "shred", maxMessageBytes: "5000000"}},
	} {
		_, err := b.EnsureTopics(b.ctx, spec)
		requirePermanent(t, err, spec.Name, mention)
	}
}

func TestThousandTopics(t *testing.T) {
	b := onKafka(t)
	specs, prefix := make([]TopicSpec, 1000), unique()
	for i := range specs {
		// Enough settings to pass the controller's limit for one request.
		specs[i] = TopicSpec{Name: fmt.Sprint(prefix, i), Partitions: 1, Settings: map[string]string{
			"retention.ms": "-1", "retention.bytes": "-1", "segment.ms": "9000000", "segment.index.bytes": "1024", "delete.retention.ms": "1",
			"min.compaction.lag.ms": "1", "min.insync.replicas": "1", "segment.jitter.ms": "1", maxMessageBytes: "2000000",
		}}
	}
	topics, err := b.EnsureTopics(b.ctx, specs...)
	if err != nil && !fault.IsPermanent(err) { // a busy broker may need longer than one call waits
		topics, err = b.EnsureTopics(b.ctx, specs...)
	}
	require.NoError(t, err)
	var transaction Transaction
	for i := range topics {
		transaction.Append(&topics[i], 0, nil, []byte(specs[i].Name))
	}
	require.NoError(t, b.producer(unique()).Commit(b.ctx, &transaction))
	for _, i := range []int{0, 499, 999} {
		require.Equal(t, []string{specs[i].Name}, valuesOf(b.witnessed(&topics[i])[0]))
	}
}

func TestMoveGroup(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bench) {
		topic, group := b.topic(1, nil), unique()
		b.send(b.witness(), topic, "a", "b", "c")
		require.NoError(t, b.MoveGroup(b.ctx, group, map[string][]int64{topic.Name: {2}}))
		consumer := b.witness(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic.Name), kgo.DisableAutoCommit())
		require.Equal(t, []string{"c"}, valuesOf(consumer.PollFetches(b.ctx).Records()))

		back := map[string][]int64{topic.Name: {1}}
		require.ErrorIs(t, b.MoveGroup(b.ctx, group, back), ErrGroupLive)
		consumer.Close()
		require.NoError(t, b.MoveGroup(b.ctx, group, back))
		offsets, err := b.admin().FetchOffsets(b.ctx, group)
		require.NoError(t, err)
		require.EqualValues(t, 1, offsets[topic.Name][0].At)
	})
}

func TestBrokerWithoutTransactions(t *testing.T) {
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.EndTxn.Int16(), -1)
	b := newBench(t, startFake(t, kfake.MaxVersions(versions)).ListenAddrs())
	requirePermanent(t, b.CheckTransactions(b.ctx, "id"), "EndTxn", "transactions")
	_, err := b.NewProducer(b.ctx, "id")
	requirePermanent(t, err, "EndTxn")
}

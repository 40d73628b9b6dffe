package state

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pgcdc/emit/kafka"
)

// startLog makes a state topic of a source record and then the checkpoints.
func startLog(t *testing.T, checkpoints ...string) (*kfake.Cluster, *kafka.Client) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "shop.state"))
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	client := kafka.Dial(kafka.Config{Brokers: cluster.ListenAddrs()})
	t.Cleanup(client.Close)
	put := func(key, value string) {
		_, err := client.Append(t.Context(), "shop.state", []byte(key), []byte(value))
		require.NoError(t, err)
	}
	put(kindSource, `{"format": 1, "system": "7"}`)
	for _, checkpoint := range checkpoints {
		put(kindCheckpoint, checkpoint)
	}
	return cluster, client
}

// The log is as compaction leaves it when a later checkpoint has replaced all
// those before the end that the reader was given.
func TestReadThatCompactionOvertakes(t *testing.T) {
	_, client := startLog(t, `{"control": 3}`)
	end := int64(0)
	s, err := NewReader("shop").read(t.Context(), client, func(context.Context, string) ([]kafka.Span, error) {
		end++
		return []kafka.Span{{End: end}}, nil
	})
	require.NoError(t, err)
	require.EqualValues(t, 3, s.Checkpoint.Control)
}

func TestOwnerIsNotMisledByADeposedLeader(t *testing.T) {
	cluster, client := startLog(t, `{"control": 1}`, `{"control": 2}`)
	cluster.ControlKey(kmsg.ListOffsets.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.ListOffsetsResponse)
		response.Topics = []kmsg.ListOffsetsResponseTopic{{Topic: "shop.state", Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 2}}}}
		return response, nil, true
	})
	reader := NewReader("shop")
	misled, err := reader.Read(t.Context(), client)
	require.NoError(t, err)
	require.EqualValues(t, 1, misled.Checkpoint.Control)

	s, err := reader.ReadAsOwner(t.Context(), client)
	require.NoError(t, err)
	require.EqualValues(t, 2, s.Checkpoint.Control)
}

// The second log is the first as compaction leaves it some time after a removal.
func TestReaderThatMissesTombstones(t *testing.T) {
	put := func(client *kafka.Client, key, value string) {
		_, err := client.Append(t.Context(), "shop.state", []byte(key), []byte(value))
		require.NoError(t, err)
	}
	reader := NewReader("shop")
	_, early := startLog(t, `{}`)
	put(early, "table/public.daily", `{"name": {"schema": "public", "name": "daily"}}`)
	s, err := reader.Peek(t.Context(), early)
	require.NoError(t, err)
	require.Len(t, s.Tables, 1)

	_, compacted := startLog(t, `{}`, `{}`)
	put(compacted, kindSource, `{"format": 2, "removals": 1, "system": "7"}`)
	s, err = reader.Peek(t.Context(), compacted)
	require.NoError(t, err)
	require.Empty(t, s.Tables)
}

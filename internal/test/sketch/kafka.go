package sketch

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"pgcdc/emit/kafka"
)

// Kafka starts a broker inside the test's process, and returns a client of it.
func Kafka(t testing.TB, options ...kfake.Opt) (*kfake.Cluster, *kafka.Client) {
	t.Helper()
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.DefaultNumPartitions(1)}, options...)...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	client := kafka.Dial(kafka.Config{Brokers: cluster.ListenAddrs()})
	t.Cleanup(client.Close)
	return cluster, client
}

// Records reads the committed records of a topic's first partition. each must not keep their bytes.
func Records(t testing.TB, client *kafka.Client, topic string, each func(kafka.Record)) {
	t.Helper()
	spans, err := client.StableOffsets(t.Context(), topic)
	require.NoError(t, err)
	require.NoError(t, client.Read(t.Context(), topic, 0, 0, spans[0].End, func(r kafka.Record) error {
		each(r)
		return nil
	}))
}

package state

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"pgcdc/emit/kafka"
)

// The log is as compaction leaves it when a later checkpoint has replaced all
// those before the end that the reader was given.
func TestReadThatCompactionOvertakes(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "shop.state"))
	require.NoError(t, err)
	defer cluster.Close()
	client := kafka.Dial(kafka.Config{Brokers: cluster.ListenAddrs()})
	defer client.Close()
	for _, r := range [][2]string{{kindSource, `{"format": 1, "system": "7"}`}, {kindCheckpoint, `{"control": 3}`}} {
		_, err := client.Append(t.Context(), "shop.state", []byte(r[0]), []byte(r[1]))
		require.NoError(t, err)
	}

	end := int64(0)
	s, err := NewReader("shop").read(t.Context(), client, func(context.Context, string) ([]kafka.Span, error) {
		end++
		return []kafka.Span{{End: end}}, nil
	})
	require.NoError(t, err)
	require.EqualValues(t, 3, s.Checkpoint.Control)
}

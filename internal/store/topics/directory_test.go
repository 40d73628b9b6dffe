package topics_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/store/topics"
	"pgcdc/internal/test/sketch"
	"pgcdc/record/fault"
)

func TestTooFewBrokersStopOnlyAFirstStart(t *testing.T) {
	_, client := sketch.Kafka(t)
	directory := topics.NewDirectory(config.Default(), client)
	for _, firstStart := range []bool{true, false} {
		err := directory.Create(t.Context(), kafka.TopicSpec{Name: "t", ReplicationFactor: 3})
		require.ErrorContains(t, err, "Kafka error 38")
		require.Equal(t, firstStart, fault.IsPermanent(err))
		directory.WaitForBrokers()
	}
}

func TestTopicThatIsDeletedWhileItIsVettedCountsAsMissing(t *testing.T) {
	cluster, client := sketch.Kafka(t, kfake.SeedTopics(1, "t"))
	// The sample starts with this request, after the topic has been described.
	var deleted sync.Once
	cluster.ControlKey(kmsg.ListOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		deleted.Do(func() { cluster.SleepControl(func() { assert.NoError(t, client.DeleteTopics(t.Context(), "t")) }) })
		return nil, nil, false
	})
	topic, err := topics.FindAndVet(t.Context(), config.Default(), client, kafka.TopicSpec{Name: "t"}, "")
	require.NoError(t, err)
	require.Nil(t, topic)
}

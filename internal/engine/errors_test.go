package engine

import (
	"errors"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"pgcdc/emit/kafka"
	"pgcdc/internal/store/state"
)

func TestValueTooLargeToSendIsAGap(t *testing.T) {
	require.True(t, errors.Is(explainStream(&pgconn.PgError{Code: "54000", Message: "out of memory"}), state.ErrGap))
	require.True(t, errors.Is(explainStream(&pgconn.PgError{Code: "XX000", Message: "invalid memory alloc request size 1200000003"}), state.ErrGap))
	require.False(t, permanent(explainStream(&pgconn.PgError{Code: "XX000", Message: "could not read block"})))
}

func TestTooFewBrokersStopOnlyAFirstStart(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(2))
	require.NoError(t, err)
	defer cluster.Close()
	s := &session{kafka: kafka.Dial(kafka.Config{Brokers: cluster.ListenAddrs()}), state: &state.State{}}
	defer s.kafka.Close()
	for _, system := range []string{"", "7"} {
		s.state.Source.System = system
		err := s.createTopics(t.Context(), kafka.TopicSpec{Name: "t", ReplicationFactor: 3})
		require.ErrorContains(t, err, "Kafka error 38")
		require.Equal(t, system == "", permanent(err))
	}
}

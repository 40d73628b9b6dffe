package engine

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pgcdc/catalog"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
	"pgcdc/internal/test/testbed"
	"pgcdc/slot"
)

// The session's list of topics is empty, as a broker that lags would leave it.
func TestTopicThatABrokerMissedIsNotFilledAgain(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	require.NoError(t, err)
	defer cluster.Close()
	s := &session{
		Pipeline: &Pipeline{cfg: &config.Config{}}, ctx: t.Context(),
		kafka: kafka.Dial(kafka.Config{Brokers: cluster.ListenAddrs()}), topics: map[string]*kafka.Topic{},
	}
	defer s.kafka.Close()
	ids, err := s.kafka.TopicIDs(t.Context(), "t")
	require.NoError(t, err)
	known := &table{Table: &state.Table{Partitions: 1, TopicID: ids["t"]}}
	_, err = s.openTopic(known, &catalog.Version{Topic: "t"})
	require.NoError(t, err)
	require.Nil(t, known.Copy)
}

func TestGuardStandsDownOnlyForAnotherProcess(t *testing.T) {
	server, err := testbed.StartPostgres(testbed.PostgresOptions{})
	require.NoError(t, err)
	defer server.Stop()
	ctx, cfg := t.Context(), config.Default()
	cfg.Name, cfg.Postgres = "shop", server.URL("postgres", "postgres")
	everything, err := config.ParsePattern("public.*")
	require.NoError(t, err)
	cfg.Tables = append(cfg.Tables, everything)
	db, err := postgres.Open(ctx, cfg)
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(ctx, `CREATE TABLE public.t (n int); CREATE PUBLICATION pgcdc_shop FOR TABLE public.t`)
	require.NoError(t, err)
	conn, err := postgres.Replicate(ctx, cfg)
	require.NoError(t, err)
	require.NoError(t, conn.Create(ctx, cfg.Slot()))
	stream, err := conn.Start(ctx, slot.Options{Slot: cfg.Slot(), Publication: "pgcdc_shop", Silence: time.Minute})
	require.NoError(t, err)
	defer stream.Close()

	p := &Pipeline{cfg: cfg}
	for _, holding := range []bool{false, true} {
		p.holding.Store(holding)
		require.NoError(t, p.unpublishUnsafe(ctx))
		_, err = db.Exec(ctx, `UPDATE public.t SET n = 1`)
		require.Equal(t, holding, err == nil, "%v", err)
	}
}

func TestTopicThatIsDeletedWhileItIsVettedCountsAsMissing(t *testing.T) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))
	require.NoError(t, err)
	defer cluster.Close()
	s := &session{Pipeline: &Pipeline{cfg: &config.Config{}}, kafka: kafka.Dial(kafka.Config{Brokers: cluster.ListenAddrs()})}
	defer s.kafka.Close()
	admin := kafka.Dial(kafka.Config{Brokers: cluster.ListenAddrs()})
	defer admin.Close()
	// The sample starts with this request, after the topic has been described.
	var deleted sync.Once
	cluster.ControlKey(kmsg.ListOffsets.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		deleted.Do(func() { cluster.SleepControl(func() { assert.NoError(t, admin.DeleteTopics(t.Context(), "t")) }) })
		return nil, nil, false
	})
	topic, err := s.vetTopic(t.Context(), kafka.TopicSpec{Name: "t"}, "")
	require.NoError(t, err)
	require.Nil(t, topic)
}

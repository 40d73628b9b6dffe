package kafka

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"pgcdc/internal/test/testbed"
	"pgcdc/record/fault"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

const password = "s3cret-pass"

// shared is the broker of most tests. It starts on first use, so that fuzzing needs none.
var shared struct {
	once         sync.Once
	dir          string
	certificates *testbed.Certificates
	*testbed.Kafka
	err error
}

func TestMain(m *testing.M) {
	m.Run()
	if shared.Kafka != nil {
		shared.Stop()
	}
	_ = os.RemoveAll(shared.dir)
}

func skipIfShort(t testing.TB) {
	if testing.Short() {
		t.Skip("it needs Kafka")
	}
}

func broker(t testing.TB) *testbed.Kafka {
	skipIfShort(t)
	shared.once.Do(func() {
		if shared.dir, shared.err = os.MkdirTemp("", "certificates"); shared.err != nil {
			return
		}
		if shared.certificates, shared.err = testbed.NewCertificates(shared.dir); shared.err != nil {
			return
		}
		shared.Kafka, shared.err = testbed.StartKafka(testbed.KafkaOptions{
			Proxied:  true,
			Settings: map[string]string{"log.cleaner.backoff.ms": "100", "connections.max.reauth.ms": "3600000"},
			Security: &testbed.KafkaSecurity{TLS: shared.certificates, Authorizer: true, Users: map[string]string{"alice": password, "bob": password}},
		})
	})
	require.NoError(t, shared.err)
	return shared.Kafka
}

func startKafka(t *testing.T, options testbed.KafkaOptions) *testbed.Kafka {
	skipIfShort(t)
	cluster, err := testbed.StartKafka(options)
	require.NoError(t, err)
	t.Cleanup(cluster.Stop)
	return cluster
}

func startFake(t *testing.T, options ...kfake.Opt) *kfake.Cluster {
	cluster, err := kfake.NewCluster(options...)
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	return cluster
}

// bench is a client under test and, beside it, franz-go as a witness.
type bench struct {
	*Client
	t       testing.TB
	ctx     context.Context
	brokers []string
}

func newBench(t testing.TB, brokers []string) *bench {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	return &bench{dial(t, Config{Brokers: brokers}), t, ctx, brokers}
}

func onKafka(t testing.TB) *bench { return newBench(t, broker(t).DirectBrokers()) }

// onBoth runs test on Kafka, and on the three brokers of a kfake, which the demo embeds.
func onBoth(t *testing.T, test func(*testing.T, *bench)) {
	t.Run("kafka", func(t *testing.T) { test(t, onKafka(t)) })
	t.Run("kfake", func(t *testing.T) { test(t, newBench(t, startFake(t).ListenAddrs())) })
}

func dial(t testing.TB, config Config) *Client {
	client := Dial(config)
	t.Cleanup(client.Close)
	return client
}

var names atomic.Int64

func unique() string { return fmt.Sprintf("n%d-x", names.Add(1)) }

func (b *bench) topic(partitions int, settings map[string]string) *Topic {
	topics, err := b.EnsureTopics(b.ctx, TopicSpec{Name: unique(), Partitions: partitions, Settings: settings})
	require.NoError(b.t, err)
	return &topics[0]
}

func (b *bench) producer(id string) *Producer {
	producer, err := b.NewProducer(b.ctx, id)
	require.NoError(b.t, err)
	return producer
}

// holding returns a transaction of records for partition 0, each with its value as its key.
func holding(topic *Topic, values ...string) *Transaction {
	var t Transaction
	for _, value := range values {
		t.Append(topic, 0, []byte(value), []byte(value))
	}
	return &t
}

func (b *bench) witness(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(b.brokers...), kgo.MetadataMinAge(10*time.Millisecond), kgo.FetchMaxWait(100*time.Millisecond))...)
	require.NoError(b.t, err)
	b.t.Cleanup(client.Close)
	return client
}

func (b *bench) admin() *kadm.Client { return kadm.NewClient(b.witness()) }

// witnessed returns all of a topic's committed records as franz-go reads them, by partition.
func (b *bench) witnessed(topic *Topic) [][]*kgo.Record {
	const last = "the end"
	client := b.witness(kgo.ConsumeTopics(topic.Name), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer client.Close()
	var ends []*kgo.Record
	for i := range topic.Partitions {
		ends = append(ends, &kgo.Record{Topic: topic.Name, Partition: int32(i), Key: []byte(last)})
	}
	require.NoError(b.t, client.ProduceSync(b.ctx, ends...).FirstErr())
	records := make([][]*kgo.Record, topic.Partitions)
	for open := topic.Partitions; open > 0; {
		fetches := client.PollFetches(b.ctx)
		require.NoError(b.t, fetches.Err())
		for _, r := range fetches.Records() {
			if string(r.Key) == last {
				open--
			} else {
				records[r.Partition] = append(records[r.Partition], r)
			}
		}
	}
	return records
}

func valuesOf(records []*kgo.Record) (values []string) {
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return values
}

// records returns what Read gives for partition 0, up to its high watermark.
func (b *bench) records(topic *Topic, from int64) (records []Record) {
	spans, err := b.Offsets(b.ctx, topic.Name)
	require.NoError(b.t, err)
	require.NoError(b.t, b.Read(b.ctx, topic.Name, 0, from, spans[0].End, func(r Record) error {
		r.Key, r.Value, r.Headers = slices.Clone(r.Key), slices.Clone(r.Value), slices.Clone(r.Headers)
		for i := range r.Headers {
			r.Headers[i].Value = slices.Clone(r.Headers[i].Value)
		}
		records = append(records, r)
		return nil
	}))
	return records
}

func (b *bench) values(topic *Topic, from int64) (values []string) {
	for _, r := range b.records(topic, from) {
		values = append(values, string(r.Value))
	}
	return values
}

// noise returns n bytes that do not compress.
func noise(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{byte(n)}).Read(data)
	return data
}

func trusting(t *testing.T, certificates *testbed.Certificates) *tls.Config {
	authority, err := os.ReadFile(certificates.CA)
	require.NoError(t, err)
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	require.True(t, config.RootCAs.AppendCertsFromPEM(authority))
	return config
}

func requirePermanent(t *testing.T, err error, mentions ...string) {
	t.Helper()
	require.True(t, fault.IsPermanent(err), "not permanent: %v", err)
	require.NotContains(t, err.Error(), password)
	for _, text := range append(mentions, "\n  fix: ") {
		require.ErrorContains(t, err, text)
	}
}

func requireTransient(t *testing.T, err error) {
	t.Helper()
	require.Error(t, err)
	require.False(t, fault.IsPermanent(err), "permanent: %v", err)
}

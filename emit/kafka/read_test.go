package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// begin returns a franz-go producer whose open transaction holds values.
func (b *bench) begin(id string, topic *Topic, values ...string) *kgo.Client {
	client := b.witness(kgo.TransactionalID(id), kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }))
	require.NoError(b.t, client.BeginTransaction())
	b.send(client, topic, values...)
	return client
}

func (b *bench) send(client *kgo.Client, topic *Topic, values ...string) {
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic.Name, Value: []byte(value)})
	}
	require.NoError(b.t, client.ProduceSync(b.ctx, records...).FirstErr())
}

func TestReadSkipsAbortedRecordsFromEveryOffset(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bench) {
		topic := b.topic(1, nil)
		one, two := b.begin(unique(), topic, "aborted 1", "aborted 2"), b.begin(unique(), topic, "a", "b")
		b.send(one, topic, "aborted 3")
		b.send(b.witness(), topic, "plain")
		require.NoError(t, one.EndTransaction(b.ctx, kgo.TryAbort))
		require.NoError(t, one.BeginTransaction())
		b.send(one, topic, "c")
		require.NoError(t, two.EndTransaction(b.ctx, kgo.TryCommit))
		require.NoError(t, two.BeginTransaction())
		b.send(two, topic, "aborted 4")
		require.NoError(t, one.EndTransaction(b.ctx, kgo.TryCommit))
		require.NoError(t, two.EndTransaction(b.ctx, kgo.TryAbort))

		all := b.records(topic, 0)
		require.Equal(t, []string{"a", "b", "plain", "c"}, b.values(topic, 0))
		spans, err := b.Offsets(b.ctx, topic.Name)
		require.NoError(t, err)
		for from := range spans[0].End {
			for to := from; to <= spans[0].End; to++ {
				var want, got []int64
				for _, r := range all {
					if from <= r.Offset && r.Offset < to {
						want = append(want, r.Offset)
					}
				}
				require.NoError(t, b.Read(b.ctx, topic.Name, 0, from, to, func(r Record) error {
					got = append(got, r.Offset)
					return nil
				}))
				require.Equal(t, want, got, "from %d to %d", from, to)
			}
		}
	})
}

func TestReadSkipsAnAbortedTransactionThatSpansFetches(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bench) {
		topic := b.topic(1, nil)
		aborted := b.begin(unique(), topic, "aborted")
		for range 2 * maxFetchBytes / 900_000 {
			b.send(aborted, topic, string(noise(900_000)))
		}
		b.send(b.witness(), topic, "kept")
		require.NoError(t, aborted.EndTransaction(b.ctx, kgo.TryAbort))
		require.True(t, slices.Equal([]string{"kept"}, b.values(topic, 0)))
	})
}

func TestReadWaitsForAnOpenTransaction(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bench) {
		topic := b.topic(1, nil)
		b.send(b.witness(), topic, "stable")
		open := b.begin(unique(), topic, "open")
		stable, err := b.StableOffsets(b.ctx, topic.Name)
		require.NoError(t, err)
		all, err := b.Offsets(b.ctx, topic.Name)
		require.NoError(t, err)
		require.Equal(t, [][]Span{{{0, 1}}, {{0, 2}}}, [][]Span{stable, all})

		ctx, cancel := context.WithTimeout(b.ctx, 200*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, b.Read(ctx, topic.Name, 0, 1, 2, func(Record) error { return errors.New("uncommitted") }), context.DeadlineExceeded)

		var values []string
		require.NoError(t, b.Read(b.ctx, topic.Name, 0, 0, 2, func(r Record) error {
			values = append(values, string(r.Value))
			if r.Offset == 0 {
				return open.EndTransaction(b.ctx, kgo.TryCommit)
			}
			return nil
		}))
		require.Equal(t, []string{"stable", "open"}, values)
	})
}

func TestReadCompactedTopic(t *testing.T) {
	b := onKafka(t)
	topic := b.topic(1, map[string]string{"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0", "delete.retention.ms": "0"})
	producer := b.producer(unique())
	require.NoError(t, producer.Commit(b.ctx, holding(topic, "head", "middle", "kept", "tail")))
	require.NoError(t, producer.Commit(b.ctx, holding(topic, "middle", "tail")))
	require.NoError(t, producer.Commit(b.ctx, holding(topic, "middle", "tail")))
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		require.NoError(t, producer.Commit(b.ctx, holding(topic, "roll")))
		require.Equal(t, []string{"head", "kept", "middle", "tail", "roll"}, b.values(topic, 0)[:5])
	}, time.Minute, 100*time.Millisecond)

	require.Equal(t, "middle", b.values(topic, 3)[0], "from the removed tail of a batch")
	require.NoError(t, b.Read(b.ctx, topic.Name, 0, 3, 7, func(r Record) error { return fmt.Errorf("offset %d was compacted", r.Offset) }))
}

func TestReadOutsideTheLog(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bench) {
		topic := b.topic(1, nil)
		b.send(b.witness(), topic, "a", "b", "c")
		var cut kadm.Offsets
		cut.AddOffset(topic.Name, 0, 2, -1)
		deleted, err := b.admin().DeleteRecords(b.ctx, cut)
		require.NoError(t, errors.Join(err, deleted.Error()))
		require.Equal(t, []string{"c"}, b.values(topic, -5))

		stop := errors.New("stop")
		each := func(Record) error { return stop }
		require.Same(t, stop, b.Read(b.ctx, topic.Name, 0, 0, 3, each))
		requirePermanent(t, b.Follow(b.ctx, topic.Name, 0, 10, each), topic.Name, "ends at offset 3")
		require.ErrorIs(t, b.Read(b.ctx, topic.Name, 1, 0, 1, each), ErrNoTopic)
		require.ErrorIs(t, b.Follow(b.ctx, "absent", 0, 0, each), ErrNoTopic)
		_, err = b.Offsets(b.ctx, "absent")
		require.ErrorIs(t, err, ErrNoTopic)
		_, err = b.Append(b.ctx, "absent", nil, nil)
		require.ErrorIs(t, err, ErrNoTopic)
	})
}

func TestReadWhatFranzGoCompressed(t *testing.T) {
	b := onKafka(t)
	topic, value := b.topic(1, map[string]string{"message.timestamp.type": "LogAppendTime"}), strings.Repeat("abc", 1000)
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		record := &kgo.Record{Topic: topic.Name, Value: []byte(value), Timestamp: time.Now().Add(-time.Hour)}
		require.NoError(t, b.witness(kgo.ProducerBatchCompression(codec)).ProduceSync(b.ctx, record).FirstErr())
	}
	ours, theirs := b.records(topic, 0), b.witnessed(topic)[0]
	require.Len(t, ours, 4)
	for i, r := range ours {
		require.Equal(t, value, string(r.Value))
		require.Equal(t, theirs[i].Timestamp, r.Time)
	}
}

func TestFollowOutlivesAnOutageAndEndsWithTheClient(t *testing.T) {
	b, proxy := onKafka(t), broker(t).Proxy(0)
	t.Cleanup(proxy.Heal)
	topic, follower := b.topic(1, nil), dial(t, Config{Brokers: broker(t).Brokers()})
	seen, ended := make(chan string, 10), make(chan error, 1)
	go func() {
		ended <- follower.Follow(b.ctx, topic.Name, 0, 0, func(r Record) error {
			seen <- string(r.Value)
			return nil
		})
		close(seen)
	}()
	offset, err := follower.Append(b.ctx, topic.Name, nil, []byte("a"))
	require.NoError(t, err)
	require.Zero(t, offset)
	require.Equal(t, "a", <-seen)

	proxy.Cut()
	_, err = follower.Offsets(b.ctx, topic.Name)
	requireTransient(t, err)
	offset, err = b.Append(b.ctx, topic.Name, nil, []byte("b"))
	require.NoError(t, err)
	require.EqualValues(t, 1, offset)
	proxy.Heal()
	require.Equal(t, "b", <-seen)

	follower.Close()
	require.ErrorIs(t, <-ended, errClosed)
	require.Equal(t, []string{"a", "b"}, valuesOf(b.witnessed(topic)[0]))
}

func BenchmarkRead(b *testing.B) {
	const records = 500_000
	k := onKafka(b)
	topic := k.topic(1, nil)
	var transaction Transaction
	fill(&transaction, topic, records)
	require.NoError(b, k.producer(unique()).Commit(k.ctx, &transaction))
	b.ReportAllocs()
	for b.Loop() {
		require.NoError(b, k.Read(k.ctx, topic.Name, 0, 0, records, func(Record) error { return nil }))
	}
	b.ReportMetric(records*float64(b.N)/b.Elapsed().Seconds(), "records/s")
}

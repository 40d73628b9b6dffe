package kafka

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestCommitKeepsOrderAcrossTopicsAndTransactions(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bench) {
		topics := []*Topic{b.topic(3, nil), b.topic(5, nil)}
		producer, want := b.producer(unique()), map[partitionID][]string{}
		var transaction Transaction
		for i := range 2000 {
			topic, value := topics[i/3%2], []byte(strconv.Itoa(i))
			id := partitionID{topic.Name, int32(PartitionOf(value, topic.Partitions))}
			transaction.Append(topic, int(id.partition), value, value)
			want[id] = append(want[id], string(value))
			if i%50 == 49 {
				require.NoError(t, producer.Commit(b.ctx, &transaction))
				transaction.Reset()
			}
		}
		require.NoError(t, producer.Commit(b.ctx, &transaction), "an empty transaction")
		for _, topic := range topics {
			for i, records := range b.witnessed(topic) {
				require.Equal(t, want[partitionID{topic.Name, int32(i)}], valuesOf(records))
			}
		}
	})
}

func TestNullIsNotEmpty(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bench) {
		topic := b.topic(1, nil)
		headers := []Header{{"null", nil}, {"empty", []byte{}}, {"full", []byte("x")}}
		var transaction Transaction
		transaction.Append(topic, 0, nil, []byte{}, headers...)
		transaction.Append(topic, 0, []byte{}, nil)
		before := time.Now().Truncate(time.Millisecond)
		require.NoError(t, b.producer(unique()).Commit(b.ctx, &transaction))
		after := time.Now()

		ours, theirs := b.records(topic, 0), b.witnessed(topic)[0]
		require.Equal(t, [][]byte{nil, {}, {}, nil}, [][]byte{theirs[0].Key, theirs[0].Value, theirs[1].Key, theirs[1].Value})
		require.Equal(t, []kgo.RecordHeader{{Key: "null"}, {Key: "empty", Value: []byte{}}, {Key: "full", Value: []byte("x")}}, theirs[0].Headers)
		require.WithinRange(t, theirs[0].Timestamp, before, after)
		require.Equal(t, []Record{
			{Offset: 0, Time: theirs[0].Timestamp, Value: []byte{}, Headers: headers},
			{Offset: 1, Time: theirs[1].Timestamp, Key: []byte{}},
		}, ours)
	})
}

func TestEveryCompression(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bench) {
		for name, code := range map[string]uint8{"none": 0, "gzip": 1, "snappy": 2, "lz4": 3, "": 3, "zstd": 4} {
			topic := b.topic(1, nil)
			want := []string{string(bytes.Repeat([]byte("compressible "), 20_000)), string(noise(200_000)), "small"}
			producer, err := dial(t, Config{Brokers: b.brokers, Compression: name}).NewProducer(b.ctx, unique())
			require.NoError(t, err)
			require.NoError(t, producer.Commit(b.ctx, holding(topic, want...)), name)
			require.True(t, slices.Equal(want, b.values(topic, 0)), name)
			records := b.witnessed(topic)[0]
			require.True(t, slices.Equal(want, valuesOf(records)), name)
			require.Equal(t, code, records[0].Attrs.CompressionType(), name)
		}
		_, err := dial(t, Config{Brokers: b.brokers, Compression: "brotli"}).NewProducer(b.ctx, unique())
		requirePermanent(t, err, "brotli", "zstd")
	})
}

func TestBatchesAreSplitToFitTheTopic(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bench) {
		// The broker compresses again, which makes noise grow.
		topic := b.topic(2, map[string]string{maxMessageBytes: "100000", "compression.type": "snappy"})
		largest := topic.MaxMessageBytes
		for !topic.Fits(largest) {
			largest--
		}
		require.Greater(t, largest, 99_000)
		var transaction Transaction
		want := make([][]string, 2)
		for i := range 300 {
			value := noise([]int{largest, 5000 + i, 33_000 + i}[i%3])
			transaction.Append(topic, i%2, nil, value)
			want[i%2] = append(want[i%2], string(value))
		}
		require.NoError(t, b.producer(unique()).Commit(b.ctx, &transaction))
		for i, records := range b.witnessed(topic) {
			require.True(t, slices.Equal(want[i], valuesOf(records)))
		}
	})
}

func TestHugeRecord(t *testing.T) {
	b := onKafka(t)
	topic, huge := b.topic(1, map[string]string{maxMessageBytes: strconv.Itoa(33 << 20)}), noise(32<<20)
	require.True(t, topic.Fits(len(huge)))
	transaction := holding(topic, "before")
	transaction.Append(topic, 0, nil, huge)
	transaction.Append(topic, 0, nil, []byte("after"))
	require.NoError(t, b.producer(unique()).Commit(b.ctx, transaction))
	want := []string{"before", string(huge), "after"}
	require.True(t, slices.Equal(want, b.values(topic, 0)))
	require.True(t, slices.Equal(want, valuesOf(b.witnessed(topic)[0])))
}

func TestFailedCommitPublishesNothingAndKillsTheProducer(t *testing.T) {
	b := onKafka(t)
	good, compacted := b.topic(1, nil), b.topic(1, map[string]string{"cleanup.policy": "compact"})
	overrated := *compacted
	overrated.MaxMessageBytes *= 10
	id := unique()
	for _, spoil := range []func(*Transaction){
		func(t *Transaction) { t.Append(compacted, 0, []byte("k"), noise(2<<20)) },
		func(t *Transaction) { t.Append(&overrated, 0, []byte("k"), noise(2<<20)) },
		func(t *Transaction) { t.Append(compacted, 0, nil, []byte("no key")) },
	} {
		producer, transaction := b.producer(id), holding(good, "lost")
		spoil(transaction)
		requirePermanent(t, producer.Commit(b.ctx, transaction), compacted.Name)
		require.Error(t, producer.Commit(b.ctx, holding(good, "from the dead")))
	}
	require.NoError(t, b.producer(id).Commit(b.ctx, holding(good, "kept")))
	require.Equal(t, []string{"kept"}, b.values(good, 0))
	require.Equal(t, []string{"kept"}, valuesOf(b.witnessed(good)[0]))
}

func TestCommitToAPartitionThatIsNotThere(t *testing.T) {
	b := onKafka(t)
	topic := b.topic(1, nil)
	var negative, beyond Transaction
	negative.Append(topic, -1, nil, nil)
	require.ErrorContains(t, b.producer(unique()).Commit(b.ctx, &negative), "no partition -1")
	topic.Partitions = 2
	beyond.Append(topic, 1, nil, nil)
	require.ErrorIs(t, b.producer(unique()).Commit(b.ctx, &beyond), ErrNoTopic)
}

func TestFencing(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bench) {
		topic, id := b.topic(1, nil), unique()
		b.begin(id, topic, "left open")
		first := b.producer(id)
		require.NoError(t, first.Commit(b.ctx, holding(topic, "first")))
		require.NoError(t, b.CheckTransactions(b.ctx, id))
		require.NoError(t, first.Commit(b.ctx, holding(topic, "a check fences nobody")))

		second := b.producer(id)
		err := first.Commit(b.ctx, holding(topic, "zombie"))
		require.ErrorIs(t, err, ErrFenced)
		requireTransient(t, err)
		require.NoError(t, second.Commit(b.ctx, holding(topic, "second")))
		want := []string{"first", "a check fences nobody", "second"}
		require.Equal(t, want, b.values(topic, 0))
		require.Equal(t, want, valuesOf(b.witnessed(topic)[0]))
	})
}

func TestCheckLeavesAnOpenTransactionAlone(t *testing.T) {
	onBoth(t, func(t *testing.T, b *bench) {
		topic, id := b.topic(1, nil), unique()
		open := b.begin(id, topic, "open")
		require.NoError(t, b.CheckTransactions(b.ctx, id))
		require.NoError(t, open.EndTransaction(b.ctx, kgo.TryCommit))
		require.Equal(t, []string{"open"}, b.values(topic, 0))
	})
}

func TestLateRequestsOfACancelledCommitAreNeverPublished(t *testing.T) {
	b, proxy := onKafka(t), broker(t).Proxy(0)
	t.Cleanup(proxy.Heal)
	topic, id := b.topic(1, nil), unique()
	cutOff := newBench(t, broker(t).Brokers()).producer(id)
	require.NoError(t, cutOff.Commit(b.ctx, holding(topic, "before")))

	proxy.Blackhole()
	ctx, cancel := context.WithTimeout(b.ctx, 100*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, cutOff.Commit(ctx, holding(topic, "late")), context.DeadlineExceeded)
	next := b.producer(id)
	proxy.Heal()
	require.Error(t, cutOff.Commit(b.ctx, holding(topic, "from the dead")))
	require.NoError(t, next.Commit(b.ctx, holding(topic, "after")))
	require.Equal(t, []string{"before", "after"}, valuesOf(b.witnessed(topic)[0]))
}

func TestHalfOpenConnectionTimesOut(t *testing.T) {
	b, proxy := newBench(t, broker(t).Brokers()), broker(t).Proxy(0)
	t.Cleanup(proxy.Heal)
	topic, producer := b.topic(1, nil), b.producer(unique())
	require.NoError(t, producer.Commit(b.ctx, holding(topic, "before")))
	for _, conn := range b.idle[producer.coordinator] {
		require.Equal(t, requestTimeout, conn.timeout)
		conn.timeout = 100 * time.Millisecond
	}
	proxy.Blackhole()
	err := producer.Commit(b.ctx, holding(topic, "lost"))
	require.ErrorIs(t, err, os.ErrDeadlineExceeded)
	requireTransient(t, err)
}

func TestWritesAreNeverSentTwice(t *testing.T) {
	for _, api := range []kmsg.Key{kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.EndTxn} {
		cluster := startFake(t)
		b := newBench(t, cluster.ListenAddrs())
		topic, producer := b.topic(1, nil), b.producer(unique())
		var sent atomic.Int32
		cluster.ControlKey(api.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			cluster.KeepControl()
			sent.Add(1)
			return nil, kerr.NetworkException, true
		})
		requireTransient(t, producer.Commit(b.ctx, holding(topic, "x")))
		requireTransient(t, producer.Commit(b.ctx, holding(topic, "y")))
		require.EqualValues(t, 1, sent.Load(), api.Name())
		if api == kmsg.Produce {
			_, err := b.Append(b.ctx, topic.Name, nil, nil)
			requireTransient(t, err)
			require.EqualValues(t, 2, sent.Load())
		}
	}
}

func TestSequenceWrapsToZero(t *testing.T) {
	id := partitionID{"t", 0}
	p := Producer{leaders: leaders{"t": {"broker"}}, sequences: map[partitionID]int32{id: math.MaxInt32 - 1}}
	p.route(holding(&Topic{Name: "t", Partitions: 1}, "a", "b", "c"))
	require.EqualValues(t, 1, p.sequences[id])
}

func BenchmarkCommit(b *testing.B) {
	for _, records := range []int{1, 20_000} {
		b.Run(fmt.Sprint(records, "-records"), func(b *testing.B) {
			k := onKafka(b)
			topic, producer := k.topic(6, nil), k.producer(unique())
			var transaction Transaction
			fill(&transaction, topic, records)
			b.SetBytes(int64(transaction.Size()))
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, producer.Commit(k.ctx, &transaction))
			}
		})
	}
}

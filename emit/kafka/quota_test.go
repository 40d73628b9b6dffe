package kafka

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const hourMs = 3_600_000

// brief ends a call that would otherwise wait for an hour.
func (b *bench) brief() context.Context {
	ctx, cancel := context.WithTimeout(b.ctx, time.Second)
	b.t.Cleanup(cancel)
	return ctx
}

func TestThrottleIsWaitedOutBeforeTheNextTransaction(t *testing.T) {
	cluster := startFake(t)
	b := newBench(t, cluster.ListenAddrs())
	topic, producer := b.topic(1, nil), b.producer(unique())
	var writes atomic.Int32
	cluster.ControlKey(kmsg.Produce.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		writes.Add(1)
		response := r.ResponseKind().(*kmsg.ProduceResponse)
		response.ThrottleMillis = hourMs
		response.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Name, Partitions: []kmsg.ProduceResponseTopicPartition{{}}}}
		return response, nil, true
	})
	var transaction Transaction
	for range 3 {
		transaction.Append(topic, 0, nil, make([]byte, 900_000))
	}
	require.NoError(t, producer.Commit(b.ctx, &transaction))
	require.ErrorIs(t, producer.Commit(b.brief(), &transaction), context.DeadlineExceeded)
	require.EqualValues(t, 3, writes.Load())
}

func TestThrottleIsWaitedOutBeforeTheNextFetch(t *testing.T) {
	cluster := startFake(t)
	b := newBench(t, cluster.ListenAddrs())
	topic := b.topic(1, nil)
	var fetches atomic.Int32
	cluster.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		fetches.Add(1)
		response := r.ResponseKind().(*kmsg.FetchResponse)
		response.ThrottleMillis = hourMs
		return response, nil, true
	})
	require.ErrorIs(t, b.Read(b.brief(), topic.Name, 0, 0, 1, nil), context.DeadlineExceeded)
	require.LessOrEqual(t, fetches.Load(), int32(1))
}

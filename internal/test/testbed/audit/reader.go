package audit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrNoTopic is wrapped by the error for a topic that does not exist.
var ErrNoTopic = errors.New("no such topic")

// Reader reads the committed records of topics. It is safe for concurrent use,
// holds no connection between calls, and remembers the schemas it has fetched.
//
// A read ends at each partition's last stable offset, so an open transaction
// hides all that follows it, and a commit shows a moment after it is
// acknowledged. Events come partition by partition, each in offset order. A
// record that breaks the wire format is an error.
type Reader struct {
	Brokers  []string
	Registry string    // the base URL of a Confluent-compatible API
	Options  []kgo.Opt // for TLS and SASL

	schemas sync.Map // by id
}

// Read returns all of a topic's events.
func (r *Reader) Read(ctx context.Context, topic string) ([]Event, error) {
	return r.Cursor(topic).Read(ctx)
}

// Each calls visit for all of a topic's events, and stops at its first error.
func (r *Reader) Each(ctx context.Context, topic string, visit func(Event) error) error {
	return r.Cursor(topic).Each(ctx, visit)
}

// Cursor returns a cursor at the start of a topic, which need not exist yet.
func (r *Reader) Cursor(topic string) *Cursor {
	return &Cursor{reader: r, topic: topic, next: map[int32]int64{}}
}

// Cursor reads a topic in steps: each call goes on from where the last stopped.
type Cursor struct {
	reader *Reader
	topic  string
	next   map[int32]int64 // by partition
}

// Read returns the new events. With an error, it returns those that came before it.
func (c *Cursor) Read(ctx context.Context) (events []Event, err error) {
	err = c.Each(ctx, func(e Event) error {
		events = append(events, e)
		return nil
	})
	return events, err
}

// Each calls visit for the new events. One that visit refuses comes again next time.
func (c *Cursor) Each(ctx context.Context, visit func(Event) error) error {
	return c.records(ctx, func(record *kgo.Record, partitions int) error {
		event, err := c.reader.decode(ctx, record)
		if err != nil {
			return err
		}
		event.Partitions = partitions
		return visit(event)
	})
}

// Records returns a topic's committed records as they are, for those not in Avro.
func (r *Reader) Records(ctx context.Context, topic string) (records []*kgo.Record, err error) {
	err = r.Cursor(topic).records(ctx, func(record *kgo.Record, _ int) error {
		records = append(records, record)
		return nil
	})
	return records, err
}

func (c *Cursor) records(ctx context.Context, visit func(record *kgo.Record, partitions int) error) error {
	client, err := kgo.NewClient(append(slices.Clone(c.reader.Options), kgo.SeedBrokers(c.reader.Brokers...))...)
	if err != nil {
		return err
	}
	defer client.Close()
	log := topicLog{client: client, name: c.topic}
	spans, err := retry(ctx, log.spans)
	if err != nil {
		return fmt.Errorf("topic %s: %w", c.topic, err)
	}
	for i, span := range spans {
		partition := int32(i)
		c.next[partition] = max(c.next[partition], span.start)
		err := c.readPartition(ctx, log, partition, span.end, func(record *kgo.Record) error { return visit(record, len(spans)) })
		if err != nil {
			return fmt.Errorf("topic %s partition %d offset %d: %w", c.topic, partition, c.next[partition], err)
		}
	}
	return nil
}

func (c *Cursor) readPartition(ctx context.Context, log topicLog, partition int32, end int64, visit func(*kgo.Record) error) error {
	for c.next[partition] < end {
		page, err := retry(ctx, func(ctx context.Context) (page, error) {
			return log.fetch(ctx, partition, span{start: c.next[partition], end: end})
		})
		if err != nil {
			return err
		}
		for _, record := range page.records {
			c.next[partition] = record.Offset
			if err := visit(record); err != nil {
				return err
			}
		}
		c.next[partition] = page.next
	}
	return nil
}

// retry outlasts an election of leaders.
func retry[T any](ctx context.Context, attempt func(context.Context) (T, error)) (T, error) {
	return backoff.Retry(ctx, func() (T, error) {
		result, err := attempt(ctx)
		refusal, refused := errors.AsType[*kerr.Error](err)
		if errors.Is(err, ErrNoTopic) || (refused && !refusal.Retriable) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(50*time.Millisecond)), backoff.WithMaxElapsedTime(time.Minute))
}

// topicLog fetches by itself because a consumer does not tell when it has
// stepped over aborted or compacted records, and so cannot know it is done.
type topicLog struct {
	client *kgo.Client
	name   string
}

type span struct{ start, end int64 }

type page struct {
	records []*kgo.Record
	next    int64
}

func (l topicLog) metadata(ctx context.Context) (kmsg.MetadataResponseTopic, error) {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &l.name}}
	response, err := request.RequestWith(ctx, l.client)
	if err != nil {
		return kmsg.MetadataResponseTopic{}, err
	}
	topic := response.Topics[0]
	if topic.ErrorCode == kerr.UnknownTopicOrPartition.Code {
		return topic, ErrNoTopic
	}
	return topic, kerr.ErrorForCode(topic.ErrorCode)
}

// spans returns what there is to read, by partition.
func (l topicLog) spans(ctx context.Context) ([]span, error) {
	topic, err := l.metadata(ctx)
	if err != nil {
		return nil, err
	}
	admin := kadm.NewClient(l.client)
	starts, startErr := admin.ListStartOffsets(ctx, l.name)
	ends, endErr := admin.ListCommittedOffsets(ctx, l.name)
	if err := errors.Join(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return nil, err
	}
	spans := make([]span, len(topic.Partitions))
	for i := range spans {
		start, hasStart := starts.Lookup(l.name, int32(i))
		end, hasEnd := ends.Lookup(l.name, int32(i))
		if !hasStart || !hasEnd {
			return nil, fmt.Errorf("partition %d has no offsets", i)
		}
		spans[i] = span{start: start.Offset, end: end.Offset}
	}
	return spans, nil
}

// fetch returns the first committed records of a span, and always moves forward.
func (l topicLog) fetch(ctx context.Context, partition int32, want span) (page, error) {
	raw, err := l.askLeader(ctx, partition, want.start)
	if err != nil {
		return page{}, err
	}
	fetched, next := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{
		Offset: want.start, IsolationLevel: kgo.ReadCommitted(), Topic: l.name, Partition: partition,
	}, raw, kgo.DefaultDecompressor(), nil)
	switch {
	case fetched.Err != nil:
		return page{}, fetched.Err
	case len(raw.RecordBatches) == 0 && raw.LastStableOffset >= want.end:
		return page{next: want.end}, nil // compaction has removed the rest
	case next <= want.start:
		return page{}, errors.New("the leader returns nothing before the end that it gave")
	}
	records := slices.DeleteFunc(fetched.Records, func(r *kgo.Record) bool { return r.Offset >= want.end })
	return page{records: records, next: min(next, want.end)}, nil
}

func (l topicLog) askLeader(ctx context.Context, partition int32, offset int64) (*kmsg.FetchResponseTopicPartition, error) {
	const readCommitted, pageSize = 1, 4 << 20
	topic, err := l.metadata(ctx)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Partition == partition })
	if i < 0 || topic.Partitions[i].Leader < 0 {
		return nil, kerr.LeaderNotAvailable
	}
	wanted := kmsg.NewFetchRequestTopicPartition()
	wanted.Partition, wanted.FetchOffset, wanted.PartitionMaxBytes = partition, offset, pageSize
	request := kmsg.NewPtrFetchRequest()
	request.IsolationLevel = readCommitted
	request.Topics = []kmsg.FetchRequestTopic{{Topic: l.name, TopicID: topic.TopicID, Partitions: []kmsg.FetchRequestTopicPartition{wanted}}}
	response, err := request.RequestWith(ctx, l.client.Broker(int(topic.Partitions[i].Leader)))
	if err != nil {
		return nil, err
	}
	if len(response.Topics) != 1 || len(response.Topics[0].Partitions) != 1 {
		return nil, fmt.Errorf("the leader answers without the partition, with error code %d", response.ErrorCode)
	}
	return &response.Topics[0].Partitions[0], nil
}

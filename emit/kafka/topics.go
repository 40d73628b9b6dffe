package kafka

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/segmentio/kafka-go/protocol/deletetopics"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// Topic describes a topic that exists.
type Topic struct {
	Name            string
	ID              string // see Client.TopicIDs
	Partitions      int
	Replicas        int
	MaxMessageBytes int               // the largest batch that the topic takes
	Settings        map[string]string // effective, the broker's defaults included
	Overrides       map[string]string // those of Settings that were set on the topic itself
}

const (
	maxMessageBytes        = "max.message.bytes"
	defaultMaxMessageBytes = 1<<20 + 12
	// A broker closes the connection, with no error, on a request above 100 MiB.
	maxBatchOnWire = 99 << 20

	topicResource, brokerResource int8 = 2, 4
)

// Fits reports whether the topic takes a record whose key, value and headers
// total recordBytes, even if they do not compress.
func (t *Topic) Fits(recordBytes int) bool {
	const framing = 256 // the record's own fields, and the lengths of dozens of headers
	return recordBytes+framing <= t.room()
}

func (t *Topic) batchLimit() int {
	if t.MaxMessageBytes <= 0 {
		return defaultMaxMessageBytes
	}
	return min(t.MaxMessageBytes, maxBatchOnWire)
}

// room is how many bytes of records a batch may hold. The margin is for a topic
// with its own compression.type, which can make incompressible data grow.
func (t *Topic) room() int {
	limit := t.batchLimit()
	return limit - limit/1024 - 2*batchHeaderSize
}

// DescribeTopics returns those of the named topics that exist.
func (c *Client) DescribeTopics(ctx context.Context, names ...string) (topics map[string]Topic, err error) {
	defer during(&err, "describe topics")
	err = throughFailover(ctx, func() error {
		topics, err = c.describe(ctx, names)
		return err
	})
	return topics, err
}

func (c *Client) describe(ctx context.Context, names []string) (map[string]Topic, error) {
	l, err := c.layout(ctx, names...)
	if err != nil {
		return nil, err
	}
	topics := map[string]Topic{}
	for _, name := range names {
		switch partitions, err := l.partitions(name); {
		case err == nil:
			topics[name] = Topic{Name: name, Partitions: len(partitions), Replicas: replicasOf(partitions)}
		case !missing(err):
			return nil, inTopic(name, err)
		}
	}
	if len(topics) == 0 {
		return topics, nil
	}
	ids, err := c.TopicIDs(ctx, names...)
	if err != nil {
		return nil, err
	}
	request := &describeconfigs.Request{}
	for name, topic := range topics {
		topic.ID = ids[name]
		topics[name] = topic
		request.Resources = append(request.Resources, describeconfigs.RequestResource{ResourceType: topicResource, ResourceName: name})
	}
	response, err := callAny[*describeconfigs.Response](ctx, c, request)
	if err != nil {
		return nil, err
	}
	for _, resource := range response.Resources {
		name := resource.ResourceName
		switch err := refused(resource.ErrorCode, "", "DescribeConfigs"); {
		case err == nil:
			topics[name] = withSettings(topics[name], resource.ConfigEntries)
		case missing(err):
			delete(topics, name)
		default:
			return nil, inTopic(name, err)
		}
	}
	return topics, nil
}

// replicasOf takes the fewest, since a partition that is being moved has extra replicas.
func replicasOf(partitions []metadata.ResponsePartition) int {
	replicas := len(partitions[0].ReplicaNodes)
	for _, p := range partitions {
		replicas = min(replicas, len(p.ReplicaNodes))
	}
	return replicas
}

func withSettings(topic Topic, entries []describeconfigs.ResponseConfigEntry) Topic {
	const setOnTopic = 1
	topic.Settings, topic.Overrides = make(map[string]string, len(entries)), map[string]string{}
	for _, entry := range entries {
		topic.Settings[entry.ConfigName] = entry.ConfigValue
		if entry.ConfigSource == setOnTopic {
			topic.Overrides[entry.ConfigName] = entry.ConfigValue
		}
	}
	topic.MaxMessageBytes = defaultMaxMessageBytes
	if limit, err := strconv.Atoi(topic.Settings[maxMessageBytes]); err == nil {
		topic.MaxMessageBytes = limit
	}
	// A batch cannot span segments.
	if segment, err := strconv.Atoi(topic.Settings["segment.bytes"]); err == nil && segment > 0 {
		topic.MaxMessageBytes = min(topic.MaxMessageBytes, segment)
	}
	return topic
}

// DeleteTopics deletes those of the named topics that exist.
func (c *Client) DeleteTopics(ctx context.Context, names ...string) (err error) {
	defer during(&err, "delete topics")
	return throughFailover(ctx, func() error {
		l, err := c.layout(ctx, names...)
		if err != nil || len(names) == 0 {
			return err
		}
		request := &deletetopics.Request{TopicNames: slices.Collect(maps.Keys(l.topics)), TimeoutMs: brokerTimeoutMs}
		response, err := call[*deletetopics.Response](ctx, c, l.controller, request)
		if err != nil {
			return err
		}
		for _, topic := range response.Responses {
			if err := refused(topic.ErrorCode, "", "Delete"); err != nil && !missing(err) {
				return inTopic(topic.Name, err)
			}
		}
		return c.awaitDeletion(ctx, names)
	})
}

// awaitDeletion keeps a later EnsureTopics from mistaking a deleted topic for a live one.
func (c *Client) awaitDeletion(ctx context.Context, names []string) error {
	return retry(ctx, newTopicPatience, transient, func() error {
		l, err := c.layout(ctx, names...)
		if err != nil {
			return err
		}
		for _, name := range names {
			if _, err := l.partitions(name); err == nil {
				return inTopic(name, errStillListed)
			}
		}
		return nil
	})
}

var errStillListed = errors.New("the brokers still list it")

package kafka

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/createtopics"
)

// TopicSpec says how to create a topic.
type TopicSpec struct {
	Name              string
	Partitions        int // 0 is the broker's default
	ReplicationFactor int // 0 is the broker's default
	Settings          map[string]string
}

// EnsureTopics creates the topics that are missing, and returns all of them, in
// the order given, once they can be produced to. A topic that exists is used as
// it is. If the cluster's policy refuses a max.message.bytes, the topic is
// created without it.
func (c *Client) EnsureTopics(ctx context.Context, specs ...TopicSpec) (topics []Topic, err error) {
	defer during(&err, "prepare topics")
	if len(specs) == 0 {
		return nil, nil
	}
	names := make([]string, len(specs))
	for i, spec := range specs {
		names[i] = spec.Name
	}
	if err := throughFailover(ctx, func() error { return c.createMissing(ctx, names, specs) }); err != nil {
		return nil, err
	}
	// A broker that is busy making the first logs learns of the rest late.
	if _, err := c.readyLeaders(ctx, failoverPatience, names...); err != nil {
		return nil, err
	}
	described, err := c.DescribeTopics(ctx, names...)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		topic, ok := described[name]
		if !ok {
			return nil, inTopic(name, ErrNoTopic)
		}
		topics = append(topics, topic)
	}
	return topics, nil
}

func (c *Client) createMissing(ctx context.Context, names []string, specs []TopicSpec) error {
	l, err := c.layout(ctx, names...)
	if err != nil {
		return err
	}
	pending := map[string]TopicSpec{}
	for _, spec := range specs {
		switch _, err := l.partitions(spec.Name); {
		case missing(err):
			pending[spec.Name] = spec
		case err != nil:
			return inTopic(spec.Name, err)
		}
	}
	for len(pending) > 0 {
		request := createRequest(pending)
		response, err := call[*createtopics.Response](ctx, c, l.controller, request)
		if err != nil {
			return err
		}
		if len(response.Topics) != len(request.Topics) {
			return errIncomplete
		}
		for _, topic := range response.Topics {
			if err := settle(pending, topic); err != nil {
				return inTopic(topic.Name, err)
			}
		}
	}
	return nil
}

// createRequest asks for as many of the topics as a controller takes at once.
func createRequest(pending map[string]TopicSpec) *createtopics.Request {
	// The controller writes a record for each topic, partition and setting, and
	// refuses a request that needs more than 10,000.
	const maxRecords, likelyDefaultPartitions = 8000, 16
	request, records := &createtopics.Request{TimeoutMs: brokerTimeoutMs}, 0
	for _, name := range slices.Sorted(maps.Keys(pending)) {
		spec := pending[name]
		records += 1 + cmp.Or(spec.Partitions, likelyDefaultPartitions) + len(spec.Settings)
		if records > maxRecords && len(request.Topics) > 0 {
			break
		}
		topic := createtopics.RequestTopic{
			Name:              name,
			NumPartitions:     int32(min(cmp.Or(spec.Partitions, -1), math.MaxInt32)),
			ReplicationFactor: int16(min(cmp.Or(spec.ReplicationFactor, -1), math.MaxInt16)),
		}
		for setting, value := range spec.Settings {
			topic.Configs = append(topic.Configs, createtopics.RequestConfig{Name: setting, Value: value})
		}
		request.Topics = append(request.Topics, topic)
	}
	return request
}

// settle takes a topic off pending, or leaves it there with humbler settings.
func settle(pending map[string]TopicSpec, answer createtopics.ResponseTopic) error {
	spec, ok := pending[answer.Name]
	if !ok {
		return errIncomplete
	}
	err := refused(answer.ErrorCode, answer.ErrorMessage, "Create")
	if _, raised := spec.Settings[maxMessageBytes]; raised && hasCode(err, kafkago.PolicyViolation, kafkago.InvalidConfiguration) {
		spec.Settings = maps.Clone(spec.Settings)
		delete(spec.Settings, maxMessageBytes)
		pending[answer.Name] = spec
		return nil
	}
	delete(pending, answer.Name)
	if hasCode(err, kafkago.TopicAlreadyExists) {
		return nil
	}
	return err
}

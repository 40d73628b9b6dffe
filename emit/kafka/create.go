package kafka

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"math"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/createtopics"
)

// TopicSpec says how to create a topic.
type TopicSpec struct {
	Name              string
	Partitions        int // 0 is the broker's default
	ReplicationFactor int // 0 is the broker's default
	Settings          map[string]string
	// Fixed names the settings that must not give way to a policy.
	Fixed []string
}

// EnsureTopics creates the topics that are missing, and returns all of them, in
// the order given, once they can be produced to. A topic that exists is used as
// it is. Settings that the cluster's policy refuses give way to
// [Client.NearestSettings], and the difference is logged.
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
	// A broker that is busy creating the first topics learns of the others late.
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
		if err := c.createOrNegotiate(ctx, l.controller, pending); err != nil {
			return err
		}
	}
	return nil
}

// createOrNegotiate takes the topics that it creates off pending. For those that
// the policy refuses it finds allowed settings, once for each kind.
func (c *Client) createOrNegotiate(ctx context.Context, controller string, pending map[string]TopicSpec) error {
	var specs []TopicSpec
	for _, name := range slices.Sorted(maps.Keys(pending)) {
		specs = append(specs, c.withinPolicy(pending[name]))
	}
	answers, err := c.create(ctx, controller, specs, forReal)
	if err != nil {
		return err
	}
	for _, sent := range specs {
		wanted, refusal := pending[sent.Name], answers[sent.Name].refusal
		switch {
		case refusal == nil || hasCode(refusal, kafkago.TopicAlreadyExists):
			delete(pending, sent.Name)
		case !againstPolicy(refusal):
			return inTopic(sent.Name, refusal)
		case maps.Equal(c.withinPolicy(wanted).Settings, sent.Settings):
			allowed, err := c.NearestSettings(ctx, wanted)
			if err != nil || maps.Equal(allowed, sent.Settings) {
				return inTopic(sent.Name, cmp.Or(err, refusal))
			}
			c.concede(wanted, allowed)
		}
	}
	return nil
}

// withinPolicy gives a spec the settings that the policy has already allowed for its kind.
func (c *Client) withinPolicy(spec TopicSpec) TopicSpec {
	c.mu.Lock()
	defer c.mu.Unlock()
	if allowed, known := c.allowed[spec.kind()]; known {
		spec.Settings = allowed
	}
	return spec
}

func (c *Client) concede(wanted TopicSpec, allowed map[string]string) {
	for _, setting := range slices.Sorted(maps.Keys(wanted.Settings)) {
		if value := wanted.Settings[setting]; allowed[setting] != value {
			slog.Warn("Kafka refuses a topic setting, so this topic and others like it get the nearest that is allowed",
				"topic", wanted.Name, "setting", setting, "wanted", value, "using", cmp.Or(allowed[setting], "the broker's default"))
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.allowed[wanted.kind()] = allowed
}

// creation is the controller's answer for one topic.
type creation struct {
	refusal  error
	settings map[string]string // effective, the broker's defaults included
}

const forReal, validateOnly = false, true

// create returns an answer for each of the specs, by name.
func (c *Client) create(ctx context.Context, controller string, specs []TopicSpec, onlyValidate bool) (map[string]creation, error) {
	answers := map[string]creation{}
	for len(specs) > 0 {
		request := createRequest(specs)
		request.ValidateOnly, specs = onlyValidate, specs[len(request.Topics):]
		response, err := c.sendCreate(ctx, controller, request)
		if err != nil {
			return nil, err
		}
		if len(response.Topics) != len(request.Topics) {
			return nil, errIncomplete
		}
		for _, topic := range response.Topics {
			answer := creation{refused(topic.ErrorCode, topic.ErrorMessage, "Create"), map[string]string{}}
			for _, setting := range topic.Configs {
				answer.settings[setting.Name] = setting.Value
			}
			answers[topic.Name] = answer
		}
	}
	return answers, nil
}

func (c *Client) sendCreate(ctx context.Context, controller string, request *createtopics.Request) (response *createtopics.Response, err error) {
	var throttledUntil time.Time
	err = c.use(ctx, controller, func(conn *conn) error {
		if response, err = roundTrip[*createtopics.Response](conn, request); err == nil {
			throttledUntil = conn.throttle(createQuota, response.ThrottleTimeMs)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return response, c.waitOut(ctx, throttledUntil)
}

// createRequest asks for as many of the first topics as a controller takes at once.
func createRequest(specs []TopicSpec) *createtopics.Request {
	// The controller writes a record for each topic, partition and setting, and
	// refuses a request that needs more than 10,000.
	const maxRecords, likelyDefaultPartitions = 8000, 16
	request, records := &createtopics.Request{TimeoutMs: brokerTimeoutMs}, 0
	for _, spec := range specs {
		records += 1 + cmp.Or(spec.Partitions, likelyDefaultPartitions) + len(spec.Settings)
		if records > maxRecords && len(request.Topics) > 0 {
			break
		}
		topic := createtopics.RequestTopic{
			Name:              spec.Name,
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

package kafka

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/findcoordinator"
	"github.com/segmentio/kafka-go/protocol/metadata"
)

// layout is one broker's view of the cluster and of some topics.
type layout struct {
	brokers    map[int32]string // addresses by id
	controller string
	topics     map[string]metadata.ResponseTopic
}

// leaders has the address of each partition's leader, by topic.
type leaders map[string][]string

func (c *Client) layout(ctx context.Context, topics ...string) (layout, error) {
	// A nil list would ask for every topic in the cluster.
	response, err := callAny[*metadata.Response](ctx, c, &metadata.Request{TopicNames: append([]string{}, topics...)})
	if err != nil {
		return layout{}, err
	}
	l := layout{brokers: map[int32]string{}, topics: map[string]metadata.ResponseTopic{}}
	for _, broker := range response.Brokers {
		address := joinAddress(broker.Host, broker.Port)
		c.learn(address)
		l.brokers[broker.NodeID] = address
		if l.controller == "" || broker.NodeID == response.ControllerID {
			l.controller = address
		}
	}
	if l.controller == "" {
		return l, &refusal{kafkago.BrokerNotAvailable, "the cluster has no active broker"}
	}
	for _, topic := range response.Topics {
		l.topics[topic.Name] = topic
	}
	return l, nil
}

// partitions returns a topic's partitions, or why it has none.
func (l layout) partitions(topic string) ([]metadata.ResponsePartition, error) {
	found := l.topics[topic]
	if err := refused(found.ErrorCode, "", "Describe"); err != nil {
		return nil, err
	}
	if len(found.Partitions) == 0 {
		return nil, ErrNoTopic
	}
	return found.Partitions, nil
}

func (l layout) leader(topic string, partition int) (string, error) {
	partitions, err := l.partitions(topic)
	if err != nil {
		return "", err
	}
	for _, p := range partitions {
		if int(p.PartitionIndex) != partition {
			continue
		}
		if address, ok := l.brokers[p.LeaderID]; ok {
			return address, nil
		}
		return "", &refusal{kafkago.LeaderNotAvailable, fmt.Sprintf("partition %d", partition)}
	}
	return "", ErrNoTopic
}

func (c *Client) leaders(ctx context.Context, topics ...string) (leaders, error) {
	l, err := c.layout(ctx, topics...)
	if err != nil {
		return nil, err
	}
	found := leaders{}
	for _, topic := range topics {
		partitions, err := l.partitions(topic)
		if err != nil {
			return nil, inTopic(topic, err)
		}
		found[topic] = make([]string, len(partitions))
		for i := range partitions {
			if found[topic][i], err = l.leader(topic, i); err != nil {
				return nil, inTopic(topic, err)
			}
		}
	}
	return found, nil
}

// readyLeaders returns once every leader of the topics answers as their leader.
// A write is never repeated, so it must not be the request that finds out.
// A topic that is missing is given the time toAppear.
func (c *Client) readyLeaders(ctx context.Context, toAppear time.Duration, topics ...string) (found leaders, err error) {
	err = throughFailover(ctx, func() error {
		return retry(ctx, max(toAppear, time.Nanosecond), missing, func() error {
			if found, err = c.leaders(ctx, topics...); err != nil {
				return err
			}
			_, err = c.listOffsets(ctx, found, latest, readUncommitted)
			return err
		})
	})
	return found, err
}

// refusedByLeader is refused for the answer of a broker that the layout names
// as a leader. If it does not know the partition, it has yet to catch up.
func refusedByLeader(code int16, topicACL string) error {
	if kafkago.Error(code) == kafkago.UnknownTopicOrPartition {
		code = int16(kafkago.LeaderNotAvailable)
	}
	return refused(code, "", topicACL)
}

func (c *Client) coordinator(ctx context.Context, kind kafkago.CoordinatorKeyType, key string) (string, error) {
	response, err := callAny[*findcoordinator.Response](ctx, c, &findcoordinator.Request{Key: key, KeyType: int8(kind)})
	if err != nil {
		return "", err
	}
	return joinAddress(response.Host, response.Port), refused(response.ErrorCode, "", "")
}

func joinAddress(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

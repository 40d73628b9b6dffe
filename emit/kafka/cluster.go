package kafka

import (
	"context"
	"fmt"
	"net"
	"slices"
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
	return c.layoutOf(response)
}

func (c *Client) layoutOf(response *metadata.Response) (layout, error) {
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

func (l layout) leaders(topics ...string) (leaders, error) {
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
// A write is never repeated, so a wrong leader must be found before one is sent.
// It waits up to toAppear for a topic that is missing.
func (c *Client) readyLeaders(ctx context.Context, toAppear time.Duration, topics ...string) (found leaders, err error) {
	err = throughFailover(ctx, func() error {
		return retry(ctx, max(toAppear, time.Nanosecond), missing, func() error {
			l, err := c.layout(ctx, topics...)
			if err != nil {
				return err
			}
			if found, err = l.leaders(topics...); err != nil {
				return err
			}
			_, err = c.listOffsets(ctx, found, latest, readUncommitted)
			return err
		})
	})
	return found, err
}

// confirmLeaders asks a topic's in-sync followers whether they know of a later leader.
// A leader that has been replaced may not know it yet, and goes on answering. Its
// successor is one of those followers, and does know.
func (c *Client) confirmLeaders(ctx context.Context, l layout, topic string) error {
	followers := map[int32]bool{}
	for _, p := range l.topics[topic].Partitions {
		for _, id := range p.IsrNodes {
			followers[id] = followers[id] || id != p.LeaderID
		}
	}
	for id, address := range l.brokers {
		if !followers[id] {
			continue
		}
		view, err := c.layoutAt(ctx, address, topic)
		if err != nil {
			return err
		}
		if view.laterThan(l, topic) {
			c.prefer(address)
			return &refusal{kafkago.NotLeaderForPartition, "broker " + address + " knows of a later leader"}
		}
	}
	return nil
}

// layoutAt does not wait long, since a follower that hangs soon drops out of sync.
func (c *Client) layoutAt(ctx context.Context, address, topic string) (layout, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	response, err := call[*metadata.Response](ctx, c, address, &metadata.Request{TopicNames: []string{topic}})
	if err != nil {
		return layout{}, err
	}
	return c.layoutOf(response)
}

// laterThan reports whether l knows of an election that other does not.
func (l layout) laterThan(other layout, topic string) bool {
	epochs := map[int32]int32{}
	for _, p := range l.topics[topic].Partitions {
		epochs[p.PartitionIndex] = p.LeaderEpoch
	}
	return slices.ContainsFunc(other.topics[topic].Partitions, func(p metadata.ResponsePartition) bool {
		return epochs[p.PartitionIndex] > p.LeaderEpoch
	})
}

// refusedByLeader is like [refused], for the answer of a broker that the layout names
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

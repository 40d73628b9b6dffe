package kafka

import (
	"context"

	"github.com/segmentio/kafka-go/protocol/metadata"
)

// MissingACLs returns, by name, the operations that a user who writes a topic and
// reads it back lacks on it. The topics need not exist. Brokers that do not tell
// what a user may do give none.
func (c *Client) MissingACLs(ctx context.Context, names ...string) (lacking map[string][]string, err error) {
	defer during(&err, "ask for the ACLs on topics")
	const describe = 1 << 8
	needed := []struct {
		name string
		bit  int32
	}{{"DescribeConfigs", 1 << 10}, {"Read", 1 << 3}, {"Write", 1 << 4}}

	request := &metadata.Request{TopicNames: append([]string{}, names...), IncludeTopicAuthorizedOperations: true}
	response, err := callAny[*metadata.Response](ctx, c, request)
	if err != nil {
		return nil, err
	}
	lacking = map[string][]string{}
	for _, topic := range response.Topics {
		for _, operation := range needed {
			if granted := topic.TopicAuthorizedOperations; granted&describe != 0 && granted&operation.bit == 0 {
				lacking[topic.Name] = append(lacking[topic.Name], operation.name)
			}
		}
	}
	return lacking, nil
}

package kafka

import (
	"context"

	"pgcdc/record/fault"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/offsetcommit"
)

// MoveGroup commits offsets, by topic and partition, for a consumer group. It
// fails with ErrGroupLive if the group has members.
func (c *Client) MoveGroup(ctx context.Context, group string, offsets map[string][]int64) (err error) {
	defer during(&err, "move consumer group %s", group)
	// Generation -1 commits from outside the group, which only an empty group accepts.
	request := &offsetcommit.Request{GroupID: group, GenerationID: -1, RetentionTimeMs: -1}
	for name, partitions := range offsets {
		topic := offsetcommit.RequestTopic{Name: name}
		for i, offset := range partitions {
			topic.Partitions = append(topic.Partitions, offsetcommit.RequestPartition{PartitionIndex: int32(i), CommittedOffset: offset, CommittedLeaderEpoch: -1})
		}
		request.Topics = append(request.Topics, topic)
	}
	return throughFailover(ctx, func() error {
		coordinator, err := c.coordinator(ctx, kafkago.CoordinatorKeyTypeConsumer, group)
		if err != nil {
			return err
		}
		response, err := call[*offsetcommit.Response](ctx, c, coordinator, request)
		if err != nil {
			return err
		}
		return offsetCommitError(response)
	})
}

func offsetCommitError(response *offsetcommit.Response) error {
	for _, topic := range response.Topics {
		for _, p := range topic.Partitions {
			err := refused(p.ErrorCode, "", "Read")
			if hasCode(err, kafkago.UnknownMemberId, kafkago.IllegalGeneration, kafkago.RebalanceInProgress) {
				return fault.Advise(ErrGroupLive, "stop the group's consumers, and try again")
			}
			if err != nil {
				return inTopic(topic.Name, err)
			}
		}
	}
	return nil
}

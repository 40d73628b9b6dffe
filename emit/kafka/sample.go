package kafka

import (
	"context"
	"errors"
)

// Sample calls each for a few committed records at either end of every partition.
// An error from each is returned as it is.
func (c *Client) Sample(ctx context.Context, topic string, each func(Record) error) error {
	const perEnd = 16
	errEnough := errors.New("enough records")
	spans, err := c.StableOffsets(ctx, topic)
	if err != nil {
		return err
	}
	for partition, span := range spans {
		next, taken := span.End, 0
		err := c.Read(ctx, topic, partition, span.First, span.End, func(r Record) error {
			taken++
			if taken > perEnd {
				next = r.Offset
				return errEnough
			}
			return each(r)
		})
		if errors.Is(err, errEnough) {
			err = c.Read(ctx, topic, partition, max(next, span.End-perEnd), span.End, each)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

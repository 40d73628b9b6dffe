package tail

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"pgcdc/emit/kafka"
	"pgcdc/internal/store/topics"
	"pgcdc/record/fault"
)

const pollEvery = 50 * time.Millisecond

// follow passes a record on one round after it was first seen. The partitions' ends are
// asked for one by one, so only after another round is every earlier record known.
func (t *tailer) follow(ctx context.Context, each func(*Event) error, pause func() error) error {
	var seen int64
	for {
		waiting := false
		for _, c := range t.cursors {
			waiting, c.due = waiting || c.due < c.end, c.end
		}
		if err := t.catchUp(ctx, &seen, waiting); err != nil {
			return err
		}
		if err := t.merge(ctx, each); err != nil {
			return err
		}
		if err := pause(); err != nil {
			return err
		}
		if !waiting {
			time.Sleep(pollEvery)
		}
	}
}

// catchUp finds new tables, topics and records, and waits out outages. Every
// commit writes to the state, so while that is unchanged no other topic is asked.
func (t *tailer) catchUp(ctx context.Context, seen *int64, waiting bool) error {
	return retryUntilUp(ctx, func() error {
		spans, err := t.kafka.StableOffsets(ctx, topics.State(t.Pipeline))
		if err != nil || spans[0].End == *seen && !waiting {
			return err
		}
		s, err := t.states.Peek(ctx, t.kafka)
		if err != nil {
			return err
		}
		if err := t.addTables(s); err != nil {
			return backoff.Permanent(err)
		}
		if err = t.extend(ctx, t.kafka.Offsets); err == nil {
			*seen = spans[0].End
		}
		return err
	})
}

func retryUntilUp(ctx context.Context, attempt func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := attempt()
		if fault.IsPermanent(err) || errors.Is(err, kafka.ErrNoTopic) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(2*time.Second)), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { slog.Warn("waiting for Kafka", "error", err) }))
	return err
}

package kafka

import (
	"context"
	"errors"
	"fmt"
	"time"

	"pgcdc/record/fault"

	"github.com/cenkalti/backoff/v5"
)

const (
	// failoverPatience outlasts one request's timeout and the election that follows.
	failoverPatience = 45 * time.Second
	// newTopicPatience is how long brokers may disagree on whether a topic exists.
	newTopicPatience = 5 * time.Second
)

// retry repeats attempt while heals reports true for its error, for at most timeout.
// It starts fast because the usual wait, for the previous transaction's
// markers, takes about a millisecond.
func retry(ctx context.Context, timeout time.Duration, heals func(error) bool, attempt func() error) error {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 500 * time.Microsecond, Multiplier: 1.3, MaxInterval: 250 * time.Millisecond}
	var waitingOut error
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := attempt()
		if err != nil && !heals(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(timeout), backoff.WithNotify(func(err error, _ time.Duration) { waitingOut = err }))
	switch {
	case err == nil || ctx.Err() == nil:
		return err
	case waitingOut != nil:
		return fmt.Errorf("%w while waiting out: %w", ctx.Err(), waitingOut)
	case errors.Is(err, ctx.Err()):
		return err
	default:
		return ctx.Err()
	}
}

// throughFailover repeats attempt, which must be harmless to repeat and must
// find its broker anew each time, while the cluster is rearranging itself.
func throughFailover(ctx context.Context, attempt func() error) error {
	return retry(ctx, failoverPatience, func(err error) bool {
		return transient(err) && !errors.Is(err, errUnreachable)
	}, attempt)
}

func transient(err error) bool {
	return !fault.IsPermanent(err) && !missing(err) && !errors.Is(err, errClosed) && !errors.Is(err, ErrGroupLive)
}

func missing(err error) bool { return errors.Is(err, ErrNoTopic) }

package kafka

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
)

// quota is one of the limits that brokers put on a client. A broker answers a
// request over the limit at once, names a throttle time, and reads nothing more
// from that connection until the time has passed.
type quota struct {
	name, fix string
	warning   rate.Sometimes
}

var (
	produceQuota = newQuota("producer_byte_rate", "raise the Kafka user's quota if the pipeline falls behind")
	fetchQuota   = newQuota("consumer_byte_rate", "raise the Kafka user's quota if a read never ends: brokers send no batch larger than ten seconds of it")
	createQuota  = newQuota("controller_mutation_rate", "raise the Kafka user's quota if new tables wait too long")
)

func newQuota(name, fix string) *quota {
	return &quota{name: name, fix: fix, warning: rate.Sometimes{Interval: time.Minute}}
}

// throttle notes the throttle time of the connection's last answer, and returns when it ends.
func (c *conn) throttle(q *quota, millis int32) time.Time {
	if millis <= 0 {
		return time.Time{}
	}
	pause := time.Duration(millis) * time.Millisecond
	q.warning.Do(func() {
		slog.Warn("Kafka is throttling pgcdc, which waits", "quota", q.name, "pause", pause, "fix", q.fix)
	})
	c.mutedUntil = time.Now().Add(pause)
	return c.mutedUntil
}

func (c *conn) muted() bool { return time.Now().Before(c.mutedUntil) }

// waitOut returns when a throttle has ended. No request's timeout runs meanwhile.
func (c *Client) waitOut(ctx context.Context, throttledUntil time.Time) error {
	pause := time.Until(throttledUntil)
	if pause <= 0 {
		return nil
	}
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	case <-c.life.Done():
	}
	return c.interruption(ctx)
}

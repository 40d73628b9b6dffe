package engine

import (
	"context"
	"encoding/json"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"pgcdc/emit/kafka"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/requests"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/slot"
)

// tasks runs what goes on beside the loop. An error of any task ends the session.
type tasks struct {
	ctx        context.Context
	fail       context.CancelCauseFunc
	goroutines sync.WaitGroup
}

func (t *tasks) start(work func(context.Context) error) {
	t.goroutines.Go(func() {
		if err := work(t.ctx); err != nil {
			t.fail(err)
		}
	})
}

func (t *tasks) every(period time.Duration, work func(context.Context) error) {
	t.start(func(ctx context.Context) error {
		for {
			if err := work(ctx); err != nil || !sleep(ctx, period) {
				return err
			}
		}
	})
}

// catalogPoller drives the watcher, whose findings reach the loop through the stream.
type catalogPoller struct {
	db      *postgres.DB
	watcher *watch.Watcher
	metrics *meters
	// polled says that the first poll is done.
	polled atomic.Bool
}

func (c *catalogPoller) poll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	exists, err := slot.Publication(c.db.Publication).Check(ctx, c.db)
	if err != nil {
		return err
	}
	if !exists {
		return state.Gap("publication %s has been dropped", c.db.Publication)
	}
	if err := c.watcher.Poll(ctx); err != nil {
		return err
	}
	c.polled.Store(true)
	c.metrics.polls.Inc()
	return nil
}

// windowKeeper moves the trailing slot.
type windowKeeper struct {
	window  *slot.Window
	db      *postgres.DB
	events  chan<- event
	retryAt time.Time
}

// keep never fails: the replay window is not worth the live stream.
func (k *windowKeeper) keep(ctx context.Context) error {
	if time.Now().Before(k.retryAt) {
		return nil
	}
	changed, err := k.window.Maintain(ctx, k.db, time.Now().UTC())
	if err != nil && ctx.Err() == nil {
		slog.Warn("the replay window is not being kept; the stream goes on", "error", err)
		k.retryAt = time.Now().Add(15 * time.Second)
	}
	if changed {
		send(ctx, k.events, windowMoved{slices.Clone(k.window.Marks)})
	}
	return nil
}

// requestReader reads the control topic from the offset next.
type requestReader struct {
	pipeline string
	kafka    *kafka.Client
	next     int64
	// beforeRetry admits the topic of dead letters, so that the loop need not wait for that.
	beforeRetry func(context.Context) error
	events      chan<- event
}

func (r *requestReader) follow(ctx context.Context) error {
	topic := topics.Control(r.pipeline)
	spans, err := r.kafka.Offsets(ctx, topic)
	if err != nil {
		return err
	}
	if r.next > spans[0].End {
		r.next = 0
		send(ctx, r.events, requestsReset{})
	}
	return r.kafka.Follow(ctx, topic, 0, r.next, func(record kafka.Record) error {
		var request requests.Request
		if err := json.Unmarshal(record.Value, &request); err != nil || request.Format != requests.Format {
			slog.Warn("ignoring a request that this release cannot read", "topic", topic, "offset", record.Offset)
			request = requests.Request{}
		}
		if request.Action == requests.Retry {
			if err := r.beforeRetry(ctx); err != nil {
				return err
			}
		}
		send(ctx, r.events, requestArrived{request, record.Offset})
		return nil
	})
}

// Package control carries requests from commands to the running pipeline, which
// is the only writer of its topics.
package control

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/state"
	"pgcdc/internal/topics"
	"pgcdc/record"
	"pgcdc/slot"
)

// Format is the version of a request's JSON.
const Format = 1

// Action is what a request asks for.
type Action string

// The actions.
const (
	Snapshot Action = "snapshot" // copy the table and sweep its topic
	Accept   Action = "accept"   // clear the alarm of a breaking change
	Repair   Action = "repair"   // read Keys again
	Retry    Action = "retry"    // the same, and withdraw their dead letters
)

// Request is a record of the control topic.
type Request struct {
	Format int          `json:"format"`
	Action Action       `json:"action"`
	Table  record.Table `json:"table"`
	// Topic is the topic that Keys are keys of.
	Topic string      `json:"topic,omitempty"`
	Keys  []state.Key `json:"keys,omitempty"`
}

// MaxKeyBytes is how much of Keys one request should hold. A table with several
// times as much waiting is copied whole instead.
const MaxKeyBytes = 64 << 10

// KeyBytes is about the size of a key's JSON.
func KeyBytes(k state.Key) int {
	size := 32 + 2*len(k.Published)
	for _, v := range k.Values {
		size += len(v) + 3
	}
	return size
}

// Client asks one pipeline for things.
type Client struct {
	Config *config.Config
	Kafka  *kafka.Client
	DB     slot.DB

	states *state.Reader
}

const (
	pollEvery = 100 * time.Millisecond
	// patience is how long a pipeline may be away, recovering, before it counts as stopped.
	patience = 15 * time.Second
)

// Ask sends a request and waits until it is done. It shows the table's state to
// progress, which may be nil, as it goes.
func (c *Client) Ask(ctx context.Context, r Request, progress func(*state.Table)) error {
	if running, err := c.running(ctx); err != nil {
		return err
	} else if !running {
		return fmt.Errorf("pipeline %s is not running\n  fix: start it with pgcdc run, and ask again", c.Config.Name)
	}
	r.Format = Format
	value, err := json.Marshal(r)
	if err != nil {
		return err
	}
	offset, err := c.Kafka.Append(ctx, topics.Control(c.Config.Name), []byte(r.Table.String()), value)
	if err != nil {
		return err
	}
	if c.states == nil {
		c.states = state.NewReader(c.Config.Name)
	}
	for lastSeen := time.Now(); time.Since(lastSeen) < patience; time.Sleep(pollEvery) {
		if done, err := c.done(ctx, r, offset, progress); done || err != nil {
			return err
		}
		if running, _ := c.running(ctx); running {
			lastSeen = time.Now()
		}
	}
	return fmt.Errorf("pipeline %s stopped before it was done\n  fix: start it with pgcdc run; it will then finish the request", c.Config.Name)
}

func (c *Client) running(ctx context.Context) (bool, error) {
	info, err := slot.Describe(ctx, c.DB, c.Config.Slot())
	return info.Active, err
}

func (c *Client) done(ctx context.Context, r Request, offset int64, progress func(*state.Table)) (bool, error) {
	s, err := c.states.Peek(ctx, c.Kafka)
	if err != nil || s.Checkpoint.Control <= offset {
		return false, err
	}
	t := s.Table(r.Table)
	switch {
	case r.Action == Accept:
		return true, nil
	case t.Absent || len(t.History) == 0:
		return false, fmt.Errorf("table %s is not being captured\n  fix: see pgcdc status", r.Table)
	case len(t.Problems) > 0:
		return false, t.Problems[0]
	}
	if progress != nil {
		progress(t)
	}
	return t.Copy == nil && !slices.ContainsFunc(t.Keys, func(k state.Key) bool { return k.Request == offset+1 }), nil
}

package replay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/emit/avro"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

// commitEvery bounds the work that an interruption loses.
const commitEvery = 250 * time.Millisecond

// prefix is the destination that publishes to topics under another name. It
// becomes one by [prefix.claim].
type prefix struct {
	env           *Env
	name, request string
	states        *state.Reader
	state         *state.State

	contents   *contents
	emitter    *emit.Emitter
	stateTopic *kafka.Topic
	topics     map[string]kafka.Topic
	routes     map[*catalog.Version]*emit.Route // by live version
	committed  time.Time
}

func (p *prefix) write(ctx context.Context, v *catalog.Version, changes []record.Change) error {
	route, err := p.route(v)
	if err != nil {
		return err
	}
	if changes[0].Op == record.Truncate && len(v.Key) > 0 {
		return p.deleteAll(ctx, route, changes[0].Origin)
	}
	return p.emitter.Publish(route, changes)
}

func (p *prefix) route(live *catalog.Version) (*emit.Route, error) {
	if p.routes[live] == nil {
		v := p.state.Table(live.Table).History.Number(live.Number)
		if v == nil {
			return nil, fmt.Errorf("prefix %s was begun without version %d of %s"+fixByPrefix, p.name, live.Number, live.Table)
		}
		codec, err := topics.Codec(v, avro.Source{Release: p.env.Release, Pipeline: p.contents.Pipeline, Database: p.contents.Source.Database})
		if err != nil {
			return nil, err
		}
		topic := p.topics[v.Topic]
		topic.Partitions = p.contents.Partitions[live.Topic]
		p.routes[live] = &emit.Route{Table: v.Table, Topic: &topic, Codec: codec, OmitOversized: p.env.Config.OnOversized == config.Omit}
	}
	return p.routes[live], nil
}

// deleteAll deletes every key that a topic holds. Its commits leave the progress
// before the TRUNCATE, and run again it finds only the keys that are left.
func (p *prefix) deleteAll(ctx context.Context, route *emit.Route, at record.Origin) error {
	if err := p.commit(ctx); err != nil {
		return err
	}
	t, deleted := p.state.Table(route.Table), 0
	scan := topics.Scan{Kafka: p.env.Kafka, Topic: route.Topic.Name, Codec: route.Codec}
	present := route.Topic.Name == t.History.Latest().Topic
	if present {
		scan.From = t.Emptied
	}
	ends, err := scan.Stale(ctx, func(keys []record.Row) error {
		changes := make([]record.Change, len(keys))
		for i, key := range keys {
			changes[i] = record.Change{Origin: at, Op: record.Delete, Before: key, KeyOnly: true}
		}
		deleted += len(keys)
		if err := p.emitter.Publish(route, changes); err != nil || !p.emitter.Full() {
			return err
		}
		return p.commit(ctx)
	})
	if err != nil {
		return err
	}
	if present {
		t.Emptied = ends
		p.state.Touch(t)
	}
	slog.Warn("a TRUNCATE deletes only the keys that were sent under this prefix; a consumer may hold others",
		"table", t.Name, "position", at.Position, "keys", deleted)
	return nil
}

func (p *prefix) reach(ctx context.Context, at progress) error {
	c := &p.state.Checkpoint
	c.Next, c.Replay.Read, c.Replay.Changes = at.next, at.read, at.changes
	if !p.emitter.Full() && time.Since(p.committed) < commitEvery {
		return nil
	}
	if p.emitter.Busy() {
		if err := p.emitter.Settle(<-p.emitter.Outcome()); err != nil {
			return p.explain(err)
		}
	}
	if err := p.save(); err != nil {
		return err
	}
	p.emitter.Begin(ctx)
	return nil
}

func (p *prefix) finish(ctx context.Context) error {
	p.earlier().Done = true
	if err := p.commit(ctx); err != nil {
		return err
	}
	// A commit shows on its topics one by one, and wholly before the next begins.
	return p.commit(ctx)
}

func (p *prefix) commit(ctx context.Context) error {
	if err := p.save(); err != nil {
		return err
	}
	return p.explain(p.emitter.Commit(ctx))
}

func (p *prefix) save() error {
	p.committed = time.Now()
	p.state.Checkpoint.Time, p.state.Checkpoint.Transaction = p.committed.UTC(), p.emitter.Stamp()
	return p.state.Save(func(key, value []byte) { p.emitter.Put(p.stateTopic, key, value) })
}

func (p *prefix) explain(err error) error {
	if errors.Is(err, kafka.ErrFenced) {
		return fmt.Errorf("another call has taken over prefix %s: %w\n  fix: let it finish, or repeat the command", p.name, err)
	}
	return err
}

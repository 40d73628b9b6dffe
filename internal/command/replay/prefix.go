package replay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/store/commit"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/fault"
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

	contents *contents
	writer   *commit.Writer
	topics   map[string]kafka.Topic
	routes   map[*catalog.Version]*emit.Route // by live version
	messages *emit.Log
}

func (p *prefix) write(ctx context.Context, v *catalog.Version, changes []record.Change) error {
	if v == messageVersion {
		return p.writeMessages(changes)
	}
	route, err := p.route(v)
	if err != nil {
		return err
	}
	if v.IsOutbox() {
		p.writeEvents(route, changes)
		return nil
	}
	if changes[0].Op == record.Truncate && len(v.Key) > 0 {
		return p.deleteAll(ctx, route, changes[0].Origin)
	}
	return p.writer.PublishStreamed(route, changes)
}

func (p *prefix) publisher() topics.Publisher {
	return topics.Publisher{Release: p.env.Release, Pipeline: p.contents.Pipeline, Database: p.contents.Source.Database}
}

func (p *prefix) route(live *catalog.Version) (*emit.Route, error) {
	if p.routes[live] == nil {
		v := p.state.Table(live.Table).History.Number(live.Number)
		if v == nil {
			return nil, needsNewPrefix("prefix %s was begun without version %d of %s", p.name, live.Number, live.Table)
		}
		topic := p.topics[v.Topic]
		topic.Partitions = p.contents.Partitions[live.Topic]
		route, err := topics.Route(p.env.Config, v, topic, p.publisher())
		if err != nil {
			return nil, err
		}
		p.routes[live] = route
	}
	return p.routes[live], nil
}

func (p *prefix) deleteAll(ctx context.Context, route *emit.Route, at record.Origin) error {
	t := p.state.Table(route.Table)
	// The state knows where only the latest topic was emptied.
	latest := route.Topic.Name == t.History.Latest().Topic
	var from []int64
	if latest {
		from = t.Emptied
	}
	// This commits as it goes, with the checkpoint still before the TRUNCATE. Run again
	// after a crash, it finds only the keys that are left.
	if err := p.writer.CommitNow(); err != nil {
		return p.explain(err)
	}
	deleted := 0
	scan := topics.Scan{Kafka: p.env.Kafka, Topic: route.Topic.Name, Versions: t.History.On(route.Topic.Name), Format: route.Format, From: from, CacheDir: p.env.Config.Cache()}
	emptied, err := scan.Keys(ctx, func(keys []record.Row) error {
		deleted += len(keys)
		if err := p.writer.PublishStreamed(route, commit.Deletes(keys, at)); err != nil {
			return err
		}
		return p.writer.MakeRoom()
	})
	if err != nil {
		return p.explain(err)
	}
	if latest {
		t.Emptied = emptied
		p.state.Touch(t)
	}
	slog.Warn("a TRUNCATE deletes only the keys that were sent under this prefix; a consumer may hold others",
		"table", t.Name, "position", at.Position, "keys", deleted)
	return nil
}

func (p *prefix) reach(_ context.Context, at progress) error {
	p.earlier().Read, p.earlier().Changes = at.read, at.changes
	p.moveTo(at.next)
	return p.explain(p.writer.CommitEvery(commitEvery))
}

func (p *prefix) moveTo(next record.Position) {
	p.writer.Reach(commit.Point{Position: next})
	p.writer.ReachTime(time.Now())
}

func (p *prefix) finish(context.Context) error {
	for !p.earlier().Done {
		p.earlier().Done = p.state.Unended.Len() == 0
		if err := p.writer.CommitNow(); err != nil {
			return p.explain(err)
		}
	}
	// A commit shows on its topics one by one, and on all of them before the next begins.
	return p.explain(p.writer.CommitNow())
}

func (p *prefix) explain(err error) error {
	if errors.Is(err, kafka.ErrFenced) {
		return fault.Advise(fmt.Errorf("another call has taken over prefix %s: %w", p.name, err), "let it finish, or repeat the command")
	}
	return err
}

package replay

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/store/commit"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/fault"
)

func needsNewPrefix(format string, args ...any) error {
	return fault.Advise(fmt.Errorf(format, args...), "choose a new prefix")
}

// inspect reads a prefix's state without disturbing its writer, and refuses one
// that belongs to anything but this request.
func (e *Env) inspect(ctx context.Context, name, request string) (*prefix, error) {
	if name == e.Config.Name {
		cause := fmt.Errorf("%s is the live prefix, whose consumers would see changes twice and out of order", name)
		return nil, fault.Advise(cause, "choose another prefix, or move a consumer group back with pgcdc seek")
	}
	p := &prefix{env: e, name: name, request: request, states: state.NewReader(name)}
	// A pipeline makes this topic before it has any state.
	control, err := e.Kafka.DescribeTopics(ctx, topics.Control(name))
	if err != nil {
		return nil, err
	}
	if len(control) > 0 {
		return nil, p.errPipeline()
	}
	if p.state, err = p.states.Peek(ctx, e.Kafka); err != nil {
		return nil, err
	}
	return p, p.requireSameRequest()
}

func (p *prefix) errPipeline() error {
	return needsNewPrefix("%s is the name of a pipeline", p.name)
}

func (p *prefix) requireSameRequest() error {
	switch earlier := p.earlier(); {
	case !p.state.Exists():
	case earlier == nil:
		return p.errPipeline()
	case earlier.Format != format:
		return fault.Advise(fmt.Errorf("prefix %s has progress of format %d, and this release knows format %d", p.name, earlier.Format, format), "upgrade pgcdc")
	case earlier.Request != p.request:
		return fault.Advise(fmt.Errorf("prefix %s has been used for another request: %s", p.name, earlier.Request), "choose a new prefix, or repeat that request to finish it")
	}
	return nil
}

// earlier is what earlier calls have done, or nil.
func (p *prefix) earlier() *state.Replay { return p.state.Checkpoint.Replay }

// done gives the result of an earlier call that finished.
func (p *prefix) done() (Result, bool) {
	earlier := p.earlier()
	if earlier == nil || !earlier.Done {
		return Result{}, false
	}
	result := Result{From: earlier.From, To: earlier.To, Tables: []string{}, Changes: earlier.Changes, Repeated: true}
	for _, t := range p.state.Sorted() {
		result.Tables = append(result.Tables, t.Name.String())
	}
	return result, true
}

// claim takes the prefix over, and returns an output that stands where earlier
// calls left off. Their range and tables replace those of c.
func (p *prefix) claim(ctx context.Context, c *contents) (*output, error) {
	if p.earlier() == nil {
		if err := p.requireUnused(ctx, c); err != nil {
			return nil, err
		}
	}
	made, err := p.env.Kafka.EnsureTopics(ctx, topics.StateSpec(p.env.Config, p.name))
	if err != nil {
		return nil, err
	}
	if p.writer, err = commit.Open(ctx, ctx, p.env.Kafka, p.name, &made[0], p.states); err != nil {
		return nil, err
	}
	p.state, p.contents, p.routes = p.writer.State(), c, map[*catalog.Version]*emit.Route{}
	if err := p.requireSameRequest(); err != nil {
		return nil, err
	}
	if p.earlier() == nil {
		err = p.begin(ctx)
	} else {
		err = p.resume(ctx)
	}
	if err != nil {
		return nil, err
	}
	p.messages = p.openLog(emit.Messages)
	p.writer.CountTransactions(p.openLog(emit.Transactions))
	return p.env.output(c, p, progress{p.state.Checkpoint.Next, p.earlier().Read, p.earlier().Changes}), nil
}

// requireUnused keeps records out of another producer's topics.
func (p *prefix) requireUnused(ctx context.Context, c *contents) error {
	var names []string
	taken := topics.Taken{}
	taken.Add(record.Table{}, topics.Own(p.name)...)
	for live := range c.Partitions {
		name := topics.WithPrefix(live, c.Pipeline, p.name)
		if _, collides := taken.Holder(name); collides || config.CheckTopic(name) != nil {
			return fault.Advise(fmt.Errorf("topic %s would go to %s, which is taken or too long", live, name), "name other tables, or write a folder with --dir")
		}
		taken.Add(record.Table{}, name)
		names = append(names, name)
	}
	existing, err := p.env.Kafka.DescribeTopics(ctx, names...)
	if err != nil {
		return err
	}
	for name := range existing {
		spans, err := p.env.Kafka.Offsets(ctx, name)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(spans, func(s kafka.Span) bool { return s.End > 0 }) {
			return needsNewPrefix("topic %s already has records", name)
		}
	}
	return nil
}

// begin gives the prefix a state that commands such as tail and registry can read.
func (p *prefix) begin(ctx context.Context) error {
	st, c := p.state, p.contents
	st.Source = state.Source{System: c.Source.System, Database: c.Source.Database, Timeline: c.Source.Timeline, Since: c.From}
	p.moveTo(record.Position{Commit: c.From})
	st.Checkpoint.Replay = &state.Replay{Format: format, Request: p.request, From: c.From, To: c.To}
	ids, err := p.newSchemas()
	if err != nil {
		return err
	}
	specs, err := p.beginLogs(ctx, ids)
	if err != nil {
		return err
	}
	for _, name := range c.tables() {
		t := st.Table(name)
		t.Unsettled = []state.Span{{}} // only changes are promised here, not tables
		for _, live := range c.histories[name] {
			v := new(*live)
			v.Topic, v.LiveTopic = topics.WithPrefix(live.Topic, c.Pipeline, p.name), live.Topic
			if !slices.Contains(t.Topics(), v.Topic) && !v.IsOutbox() {
				spec := topics.TableSpec(p.env.Config, name, v.Topic, len(v.Key) > 0)
				spec.Partitions, t.Partitions = c.Partitions[live.Topic], c.Partitions[live.Topic]
				specs = append(specs, spec)
			}
			if err := ids.assign(ctx, live, v); err != nil {
				return err
			}
			t.History = append(t.History, v)
		}
		st.Touch(t)
	}
	made, err := p.env.Kafka.EnsureTopics(ctx, specs...)
	if err != nil {
		return err
	}
	p.topics = map[string]kafka.Topic{}
	for i, topic := range made {
		p.topics[topic.Name] = topic
		if topic.Partitions < specs[i].Partitions {
			return needsNewPrefix("topic %s exists with %d partitions, and the live one has %d", topic.Name, topic.Partitions, specs[i].Partitions)
		}
	}
	return p.explain(p.writer.CommitNow())
}

func (p *prefix) resume(ctx context.Context) (err error) {
	slog.Info("resuming", "prefix", p.name, "position", p.state.Checkpoint.Next, "changes", p.earlier().Changes)
	p.contents.From, p.contents.To = p.earlier().From, p.earlier().To
	for name := range p.contents.histories {
		if p.state.Tables[name] == nil {
			delete(p.contents.histories, name)
		}
	}
	if p.topics, err = p.env.Kafka.DescribeTopics(ctx, p.state.Topics()...); err != nil {
		return err
	}
	underPrefix := *p.env.Config
	underPrefix.Name = p.name
	for _, name := range p.state.Topics() {
		if _, exists := p.topics[name]; !exists {
			return needsNewPrefix("topic %s has been deleted, with what was already written", name)
		}
		err := topics.RequireOurs(ctx, &underPrefix, p.env.Kafka, name)
		if problem, foreign := errors.AsType[catalog.Problem](err); foreign {
			return needsNewPrefix("%s", problem.Cause)
		} else if err != nil {
			return err
		}
	}
	return nil
}

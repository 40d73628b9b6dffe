package replay

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

// Logical messages pass through an output, and lie in a spill, as the inserts of a table that
// no database can have: its schema's name is reserved.
var messageVersion = func() *catalog.Version {
	schema, _ := record.NewSchema([]record.Field{{Name: "prefix", Type: record.String}, {Name: "content", Type: record.Bytes}}) // the names differ
	return &catalog.Version{Table: record.Table{Schema: "pg_logical", Name: "message"}, Number: 1, Schema: schema}
}()

func messageChange(at record.Origin, prefix, content string) record.Change {
	row, _ := record.RowOf(messageVersion.Schema, []record.Cell{record.StringCell(prefix), record.StringCell(content)}) // a cell for each field
	return record.Change{Origin: at, Op: record.Create, After: row}
}

// addLogs adds the topics of the outboxes' events, and those that the settings want beside the tables.
func (c *contents) addLogs(cfg *config.Config, st *state.State, withMessages bool) {
	for _, l := range st.SortedLogs() {
		if l.Kind == emit.Events && c.histories[l.Table] != nil {
			c.Logs = append(c.Logs, l)
		}
	}
	for _, kind := range topics.LogKinds(cfg) {
		if l := st.LatestLog(kind); l == nil {
			slog.Warn("the pipeline has never published this log, so it is not replayed", "topic", topics.LogName(cfg.Name, kind, 1))
		} else if withMessages || kind != emit.Messages {
			c.Logs = append(c.Logs, l)
		}
	}
	for _, l := range c.Logs {
		c.Format, c.Partitions[l.Topic] = formatLogging, l.Partitions
	}
}

func (c *contents) has(kind emit.LogKind) bool {
	return slices.ContainsFunc(c.Logs, func(l *topics.Log) bool { return l.Kind == kind })
}

// beginLogs puts the logs into the prefix's state, and describes their topics.
func (p *prefix) beginLogs(ctx context.Context, ids *schemas) (specs []kafka.TopicSpec, err error) {
	for _, live := range p.contents.Logs {
		l := new(*live)
		l.Topic, l.ID, l.Refilled = topics.WithPrefix(live.Topic, p.contents.Pipeline, p.name), "", 0
		if err := ids.assignLog(ctx, l); err != nil {
			return nil, err
		}
		spec := l.Spec(p.env.Config)
		spec.Partitions = l.Partitions
		specs = append(specs, spec)
		p.state.SetLog(l)
	}
	return specs, nil
}

// openLog returns nil unless the prefix has a log of that kind.
func (p *prefix) openLog(kind emit.LogKind) *emit.Log {
	l := p.state.LatestLog(kind)
	if l == nil {
		return nil
	}
	return l.Route(p.env.Config, new(p.topics[l.Topic]), p.publisher())
}

func (p *prefix) writeMessages(changes []record.Change) error {
	for _, c := range changes {
		if p.messages == nil {
			break // an earlier call began the prefix without them
		}
		if err := p.writer.PublishMessage(p.messages, c.Origin, string(c.After.Cells()[0].Bytes()), string(c.After.Cells()[1].Bytes())); err != nil {
			return err
		}
	}
	return nil
}

// writeEvents leaves out the events that the pipeline had no topic for either.
func (p *prefix) writeEvents(route *emit.Route, changes []record.Change) {
	for i := range changes {
		name, err := emit.EventTopic(route.Format.Layout.Outbox, changes[i].After)
		l := p.state.Logs[topics.WithPrefix(name, p.contents.Pipeline, p.name)]
		if err == nil && (l == nil || l.Kind != emit.Events) {
			err = fmt.Errorf("the pipeline has never published to topic %.260q", name)
		}
		if err == nil {
			topic := p.topics[l.Topic]
			topic.Partitions = l.Partitions
			err = p.writer.PublishEvent(route, &topic, &changes[i])
		}
		if err != nil {
			slog.Warn("an event is left out", "table", route.Table, "position", changes[i].Position, "reason", err)
		}
	}
}

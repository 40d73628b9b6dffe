// Package tail reads a pipeline's published changes back from Kafka, in the order
// of their positions.
package tail

import (
	"context"
	"errors"
	"maps"

	"pgcdc/emit/kafka"
	"pgcdc/internal/command/choose"
	"pgcdc/internal/store/pointintime"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

// Options say what to read.
type Options struct {
	Pipeline string
	// Tables are names or patterns. None means every table.
	Tables []string
	// From is inclusive. Its zero value is the earliest record.
	From   pointintime.Point
	Follow bool
}

type tailer struct {
	Options
	kafka   *kafka.Client
	states  *state.Reader
	tables  map[record.Table]*table
	cursors map[partition]*cursor
}

// Read calls each for every committed change, and pause whenever it is about to wait.
func Read(ctx context.Context, client *kafka.Client, o Options, each func(*Event) error, pause func() error) error {
	t := &tailer{Options: o, kafka: client, states: state.NewReader(o.Pipeline), tables: map[record.Table]*table{}, cursors: map[partition]*cursor{}}
	s, err := t.states.Load(ctx, client)
	if err != nil {
		return err
	}
	if err := t.addTables(s); err != nil {
		return err
	}
	if o.From.IsTime() {
		history, err := pointintime.Open(ctx, client, s)
		if err != nil {
			return err
		}
		if t.From.LSN, err = history.From(ctx, o.From); err != nil {
			return err
		}
	}
	if err := t.extend(ctx, client.StableOffsets); err != nil {
		return err
	}
	if o.Follow {
		return t.follow(ctx, each, pause)
	}
	for _, c := range t.cursors {
		c.due = c.end
	}
	return t.merge(ctx, each)
}

// addTables adds the tables and versions that are new in a state.
func (t *tailer) addTables(s *state.State) error {
	published, err := choose.Published(s, t.Tables...)
	if err != nil {
		return err
	}
	for _, p := range published {
		if known := t.tables[p.Name]; known != nil && len(known.History) == len(p.History) {
			continue
		}
		now := &table{*p, map[string]*topics.Decoder{}}
		for _, topic := range p.Topics() {
			if now.decoders[topic], err = topics.NewDecoder(p.History.On(topic)); err != nil {
				return err
			}
		}
		// A topic may have been another table's.
		maps.DeleteFunc(t.tables, func(_ record.Table, other *table) bool { return now.decoders[other.History[0].Topic] != nil })
		t.tables[p.Name] = now
		for _, c := range t.cursors {
			if now.decoders[c.topic] != nil {
				c.table = now
			}
		}
	}
	return nil
}

// extend moves every cursor's end to its partition's, and opens those that are new.
func (t *tailer) extend(ctx context.Context, offsets func(context.Context, string) ([]kafka.Span, error)) error {
	for _, table := range t.tables {
		for _, topic := range table.Topics() {
			spans, err := offsets(ctx, topic)
			if err != nil && !errors.Is(err, kafka.ErrNoTopic) { // an old generation may have been deleted
				return err
			}
			for i, span := range spans {
				id := partition{topic, i}
				if t.cursors[id] == nil {
					first, err := t.start(ctx, table, id, span)
					if err != nil {
						return err
					}
					t.cursors[id] = &cursor{partition: id, table: table, next: first}
				}
				t.cursors[id].end = span.End
			}
		}
	}
	return nil
}

func (t *tailer) start(ctx context.Context, table *table, id partition, span kafka.Span) (offset int64, err error) {
	if t.From.LSN == 0 {
		return span.First, nil
	}
	return pointintime.Partition{Kafka: t.kafka, Decoder: table.decoders[id.topic], Topic: id.topic, Index: id.number, Span: span}.Search(ctx, t.From.LSN)
}

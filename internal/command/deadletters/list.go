// Package deadletters lists the rows that broke their contract, and has the pipeline retry them.
package deadletters

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"pgcdc/emit/kafka"
	"pgcdc/internal/command/screen"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// Topic is a pipeline's dead-letter topic, limited to some of its tables.
type Topic struct {
	kafka  *kafka.Client
	topic  string
	tables map[record.Table]*state.Table
}

// Open chooses the tables whose dead letters are wanted.
func Open(client *kafka.Client, pipeline string, tables []*state.Table) *Topic {
	d := &Topic{client, topics.DeadLetters(pipeline), map[record.Table]*state.Table{}}
	for _, t := range tables {
		d.tables[t.Name] = t
	}
	return d
}

// List calls each for the dead letters that have not been withdrawn, oldest first.
func (d *Topic) List(ctx context.Context, each func(topics.DeadLetter) error) error {
	spans, err := d.kafka.StableOffsets(ctx, d.topic)
	if errors.Is(err, kafka.ErrNoTopic) { // it is made for the first dead letter
		return nil
	} else if err != nil {
		return err
	}
	return d.read(ctx, spans[0], each)
}

// read goes over a span twice, so that only the withdrawn keys are kept in memory.
func (d *Topic) read(ctx context.Context, span kafka.Span, each func(topics.DeadLetter) error) error {
	withdrawn := map[string]int64{}
	err := d.kafka.Read(ctx, d.topic, 0, span.First, span.End, func(r kafka.Record) error {
		if r.Value == nil {
			withdrawn[string(r.Key)] = r.Offset
		}
		return nil
	})
	if err != nil {
		return err
	}
	return d.kafka.Read(ctx, d.topic, 0, span.First, span.End, func(r kafka.Record) error {
		if r.Value == nil || r.Offset < withdrawn[string(r.Key)] {
			return nil
		}
		var letter topics.DeadLetter
		err := json.Unmarshal(r.Value, &letter)
		switch {
		case letter.Format > topics.NoticeFormat:
			return fault.Advise(fmt.Errorf("the letter at offset %d of %s has format %d", r.Offset, d.topic, letter.Format),
				"upgrade pgcdc")
		case err != nil || letter.Format != topics.NoticeFormat:
			slog.Warn("skipping a record that is no dead letter", "topic", d.topic, "offset", r.Offset)
		case d.tables[letter.Table] != nil:
			return each(letter)
		}
		return nil
	})
}

// JSON is a dead letter for printing, with its table as one string, as in the other reports.
func JSON(l topics.DeadLetter) any {
	return struct {
		Table string `json:"table"`
		topics.DeadLetter
	}{l.Table.String(), l}
}

const longestValue = 40

// Text is a dead letter for people: where it comes from, its reasons and its row.
func Text(p screen.Palette, l topics.DeadLetter) string {
	text := p.Paint(screen.Dim, screen.Time(l.Time)+" "+l.Position.String()) + "  " + screen.Safe(fmt.Sprintf("%s v%d", l.Table, l.Version))
	if len(l.Key) > 0 {
		text += "  key (" + screen.Safe(strings.Join(l.Key, ", ")) + ")"
	}
	for _, reason := range l.Reasons {
		text += "\n  " + p.Paint(screen.Red, screen.Safe(reason))
	}
	separator := "\n  "
	for _, name := range slices.Sorted(maps.Keys(l.Row)) {
		value := "NULL"
		if l.Row[name] != nil {
			value = strconv.QuoteToGraphic(screen.Cut(*l.Row[name], longestValue))
		}
		text, separator = text+separator+p.Paint(screen.Dim, screen.Safe(name)+"=")+value, " "
	}
	return text + "\n"
}

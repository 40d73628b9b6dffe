// Package letters reads the rows that a pipeline turned away, and has them tried again.
package letters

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

// Box is the dead letters of some of a pipeline's tables.
type Box struct {
	kafka  *kafka.Client
	topic  string
	tables map[record.Table]*state.Table
}

// Open chooses the tables whose letters are wanted.
func Open(client *kafka.Client, pipeline string, tables []*state.Table) *Box {
	b := &Box{client, topics.DeadLetters(pipeline), map[record.Table]*state.Table{}}
	for _, t := range tables {
		b.tables[t.Name] = t
	}
	return b
}

// List calls each for the letters that have not been withdrawn, oldest first.
func (b *Box) List(ctx context.Context, each func(topics.DeadLetter) error) error {
	spans, err := b.kafka.StableOffsets(ctx, b.topic)
	if errors.Is(err, kafka.ErrNoTopic) { // it is made for the first letter
		return nil
	} else if err != nil {
		return err
	}
	return b.read(ctx, spans[0], each)
}

// read goes over a span twice, so that it holds only the withdrawn keys.
func (b *Box) read(ctx context.Context, span kafka.Span, each func(topics.DeadLetter) error) error {
	withdrawn := map[string]int64{}
	err := b.kafka.Read(ctx, b.topic, 0, span.First, span.End, func(r kafka.Record) error {
		if r.Value == nil {
			withdrawn[string(r.Key)] = r.Offset
		}
		return nil
	})
	if err != nil {
		return err
	}
	return b.kafka.Read(ctx, b.topic, 0, span.First, span.End, func(r kafka.Record) error {
		if r.Value == nil || r.Offset < withdrawn[string(r.Key)] {
			return nil
		}
		var letter topics.DeadLetter
		switch err := json.Unmarshal(r.Value, &letter); {
		case letter.Format > topics.NoticeFormat:
			return fault.Advise(fmt.Errorf("the letter at offset %d of %s has format %d", r.Offset, b.topic, letter.Format),
				"upgrade pgcdc")
		case err != nil || letter.Format != topics.NoticeFormat:
			slog.Warn("skipping a record that is no dead letter", "topic", b.topic, "offset", r.Offset)
		case b.tables[letter.Table] != nil:
			return each(letter)
		}
		return nil
	})
}

// JSON is a letter that names its table as the other reports do.
func JSON(l topics.DeadLetter) any {
	return struct {
		Table string `json:"table"`
		topics.DeadLetter
	}{l.Table.String(), l}
}

const longestValue = 40

// Text is a letter for people: where it comes from, its reasons and its row.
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

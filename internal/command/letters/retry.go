package letters

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"pgcdc/emit/kafka"
	"pgcdc/internal/command/control"
	"pgcdc/internal/store/requests"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// Outcome is what became of one table's letters.
type Outcome struct {
	Table   string `json:"table"`
	Retried int    `json:"retried"`
	// Rejected is how many rows were turned away again.
	Rejected int `json:"rejected"`
}

// pile is a table's letters, of each record key the last, without their rows.
type pile map[string]topics.DeadLetter

// Retry has the running pipeline read the letters' rows again, as they are now.
// A table that fails does not keep the others from their turn.
func (b *Box) Retry(ctx context.Context, pipeline *control.Client) (outcomes []Outcome, err error) {
	piles := map[record.Table]pile{}
	err = b.List(ctx, func(l topics.DeadLetter) error {
		if piles[l.Table] == nil {
			piles[l.Table] = pile{}
		}
		l.Row, l.Reasons = nil, nil
		piles[l.Table][string(l.RecordKey())] = l
		return nil
	})
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, name := range slices.SortedFunc(maps.Keys(piles), record.Table.Compare) {
		switch rejected, err := b.retry(ctx, pipeline, b.tables[name], piles[name]); {
		case err == nil:
			outcomes = append(outcomes, Outcome{name.String(), len(piles[name]), rejected})
		case ctx.Err() != nil || errors.Is(err, control.ErrNotRunning):
			return outcomes, err
		default:
			failures = append(failures, err)
		}
	}
	return outcomes, errors.Join(failures...)
}

func (b *Box) retry(ctx context.Context, pipeline *control.Client, t *state.Table, letters pile) (rejected int, err error) {
	batch, err := plan(t, letters)
	if err != nil {
		return 0, err
	}
	before, err := b.kafka.Offsets(ctx, b.topic)
	if err != nil {
		return 0, err
	}
	for _, request := range batch {
		if err := pipeline.Ask(ctx, request, nil); err != nil {
			return 0, err
		}
	}
	after, err := b.kafka.Offsets(ctx, b.topic)
	if err != nil {
		return 0, err
	}
	again := map[string]bool{}
	err = b.read(ctx, kafka.Span{First: before[0].End, End: after[0].End}, func(l topics.DeadLetter) error {
		key := string(l.RecordKey())
		if _, retried := letters[key]; retried || l.Table == t.Name && len(l.Key) == 0 && l.Op == record.Read {
			again[key] = true
		}
		return nil
	})
	return len(again), err
}

// plan turns letters into requests. A table without a key is copied once, and
// only then are its letters withdrawn, by keys that belong to no topic.
func plan(t *state.Table, letters pile) (batch []requests.Request, err error) {
	keys, copies := map[string][]state.Key{}, false
	for _, id := range slices.Sorted(maps.Keys(letters)) {
		l := letters[id]
		switch v := t.History.Number(l.Version); {
		case v == nil:
			return nil, fault.Advise(fmt.Errorf("table %s has a letter of version %d, which is newer than its state", t.Name, l.Version),
				"try again")
		case len(l.Key) > 0:
			keys[v.Topic] = append(keys[v.Topic], state.Key{Values: l.Key})
		default:
			keys[""] = append(keys[""], state.Key{Values: []string{l.Position.String()}})
			copies = copies || v.Topic == t.History.Latest().Topic
		}
	}
	if copies {
		batch = append(batch, requests.Request{Action: requests.Snapshot, Table: t.Name})
	}
	for _, topic := range slices.Sorted(maps.Keys(keys)) {
		for left := keys[topic]; len(left) > 0; {
			request := requests.Request{Action: requests.Retry, Table: t.Name, Topic: topic}
			for len(left) > 0 && request.Add(left[0]) {
				left = left[1:]
			}
			batch = append(batch, request)
		}
	}
	return batch, nil
}

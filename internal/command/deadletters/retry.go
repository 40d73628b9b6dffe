package deadletters

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"pgcdc/emit/kafka"
	"pgcdc/internal/command/choose"
	"pgcdc/internal/command/control"
	"pgcdc/internal/store/requests"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// Outcome is what became of one table's dead letters.
type Outcome struct {
	Table   string `json:"table"`
	Retried int    `json:"retried"`
	// Rejected is how many rows broke the contract again.
	Rejected int `json:"rejected"`
}

// byKey holds a table's latest dead letter for each record key, without its row.
type byKey map[string]topics.DeadLetter

// Retry has the running pipeline read the dead letters' rows again, as they are now.
// A table that fails does not stop the others from being retried.
func (d *Topic) Retry(ctx context.Context, pipeline *control.Client) (outcomes []Outcome, err error) {
	byTable := map[record.Table]byKey{}
	err = d.List(ctx, func(l topics.DeadLetter) error {
		if byTable[l.Table] == nil {
			byTable[l.Table] = byKey{}
		}
		l.Row, l.Reasons = nil, nil
		byTable[l.Table][string(l.RecordKey())] = l
		return nil
	})
	if err != nil {
		return nil, err
	}
	var failures []error
	for _, name := range slices.SortedFunc(maps.Keys(byTable), record.Table.Compare) {
		switch rejected, err := d.retry(ctx, pipeline, d.tables[name], byTable[name]); {
		case err == nil:
			outcomes = append(outcomes, Outcome{name.String(), len(byTable[name]), rejected})
		case ctx.Err() != nil || errors.Is(err, control.ErrNotRunning):
			return outcomes, err
		default:
			failures = append(failures, err)
		}
	}
	return outcomes, errors.Join(failures...)
}

func (d *Topic) retry(ctx context.Context, pipeline *control.Client, t *state.Table, pending byKey) (rejected int, err error) {
	if t.IsOutbox() {
		return 0, choose.NotForOutbox(t.Name)
	}
	batch, err := plan(t, pending)
	if err != nil {
		return 0, err
	}
	before, err := d.kafka.Offsets(ctx, d.topic)
	if err != nil {
		return 0, err
	}
	for _, request := range batch {
		if err := pipeline.Ask(ctx, request, nil); err != nil {
			return 0, err
		}
	}
	after, err := d.kafka.Offsets(ctx, d.topic)
	if err != nil {
		return 0, err
	}
	again := map[string]bool{}
	err = d.read(ctx, kafka.Span{First: before[0].End, End: after[0].End}, func(l topics.DeadLetter) error {
		key := string(l.RecordKey())
		if _, retried := pending[key]; retried || l.Table == t.Name && len(l.Key) == 0 && l.Op == record.Read {
			again[key] = true
		}
		return nil
	})
	return len(again), err
}

// plan turns dead letters into requests. A keyless table's rows cannot be read again one
// by one, so it gets one snapshot. Its dead letters are withdrawn after that, by a request
// that names no topic and has their positions as keys.
func plan(t *state.Table, pending byKey) (batch []requests.Request, err error) {
	keys, copies := map[string][]state.Key{}, false
	for _, id := range slices.Sorted(maps.Keys(pending)) {
		l := pending[id]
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

package verify

import (
	"context"
	"errors"

	"pgcdc/internal/store/requests"
	"pgcdc/internal/store/state"
)

// repairKeys runs a comparison, and has the pipeline read again each key that it finds.
func (t *topic) repairKeys(ctx context.Context, c *comparison) error {
	empty := requests.Request{Action: requests.Repair, Table: t.source.state.Name, Topic: t.source.version.Topic}
	request := empty
	send := func() (err error) {
		if len(request.Keys) > 0 {
			err = t.pipeline.Ask(ctx, request, nil)
		}
		request = empty
		return err
	}
	c.found = func(key []byte, p pair) (err error) {
		k := state.Key{Values: t.keyTexts(key)}
		if k.Values == nil {
			return nil // the pipeline cannot decode another program's key, so it stays a finding
		}
		if p.destination != absent {
			k.Published = key
		}
		if !request.Add(k) {
			err = send()
			request.Add(k)
		}
		return err
	}
	if err := c.run(ctx); err != nil {
		return err
	}
	if err := send(); err != nil || !t.source.state.Stale.Needed() {
		return err
	}
	// Only the pipeline's own comparison shows it that the table is no longer stale.
	return t.pipeline.Ask(ctx, empty, nil)
}

// repairKeyless asks for a snapshot of a keyless table, unless its topic already equals it.
func (t *topic) repairKeyless(ctx context.Context, r *Result) error {
	if err := t.compareKeyless(ctx, r); errors.Is(err, errExpired) {
		r.Missing = max(r.Rows, 1)
	} else if err != nil || r.count() == 0 {
		return err
	}
	return t.pipeline.Ask(ctx, requests.Request{Action: requests.Snapshot, Table: t.source.state.Name}, nil)
}

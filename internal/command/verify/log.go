package verify

import (
	"context"
	"errors"
	"time"

	"pgcdc/emit/kafka"
	"pgcdc/record"
	"pgcdc/record/fault"
)

var errExpired = fault.Advise(errors.New("the start of its log has expired, and it has no key to fold by"),
	"pgcdc verify --repair copies it again")

// compareLog compares one snapshot of a table without a key with its log, cut to
// the transactions that the snapshot saw.
func (t *topic) compareLog(ctx context.Context, r *Result) error {
	rows := newMultiset()
	defer rows.Close()
	// Transaction ids wrap around, so they say nothing of old records.
	longAgo := time.Now().Add(-24 * time.Hour).UnixMicro()
	snapshot, err := rows.addTable(ctx, t.source, r, record.Row.Cells)
	if err != nil {
		return err
	}
	if _, err := t.follow(ctx, t.source); err != nil {
		return err
	}
	logged, err := t.foldLog(ctx, r, func(o record.Origin) bool { return o.CommitTime < longAgo || snapshot.Sees(o.XID) })
	if err != nil {
		return err
	}
	defer logged.Close()
	if err := logged.Each(rows.Put); err != nil {
		return err
	}
	return rows.report(t.source, t.source.version.Schema.Fields(), r)
}

// foldLog counts the rows that are left since the last truncation.
func (t *topic) foldLog(ctx context.Context, r *Result, counts func(record.Origin) bool) (*multiset, error) {
	spans, err := t.spans(ctx)
	if err != nil {
		return nil, err
	}
	rows, whole, strangers := newMultiset(), spans[0].First == 0, int64(0)
	_, err = t.read(ctx, nil, func(published kafka.Record) error {
		m, err := t.decoder.Decode(published)
		switch {
		case err != nil:
			strangers++
			return nil
		case !counts(m.Origin):
			return nil
		case m.Op == record.Truncate:
			rows.Close()
			rows, whole, strangers = newMultiset(), true, 0
		}
		if m.Before.Exists() {
			err = rows.add(t.latest(m.Before), tally{replica: -1})
		}
		if m.After.Exists() && err == nil {
			err = rows.add(t.latest(m.After), tally{replica: 1})
		}
		return err
	})
	if err == nil && !whole {
		err = errExpired
	}
	if err != nil {
		rows.Close()
		return nil, err
	}
	if strangers > 0 {
		r.add(Difference{Kind: Extra, Key: map[string]string{"record": "not written by this pipeline"}}, strangers)
	}
	return rows, nil
}

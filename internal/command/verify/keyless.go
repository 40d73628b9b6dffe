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

// compareKeyless compares a keyless table, read in one Postgres snapshot, with its topic.
// Only the records of transactions that the snapshot saw are counted.
func (t *topic) compareKeyless(ctx context.Context, r *Result) error {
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
	onTopic, err := t.foldKeyless(ctx, r, func(o record.Origin) bool { return o.CommitTime < longAgo || snapshot.Sees(o.XID) })
	if err != nil {
		return err
	}
	defer onTopic.Close()
	if err := onTopic.Each(rows.Put); err != nil {
		return err
	}
	return rows.report(t.source, t.source.version.Schema.Fields(), r)
}

// foldKeyless counts the rows that are left since the last truncation.
func (t *topic) foldKeyless(ctx context.Context, r *Result, counts func(record.Origin) bool) (*multiset, error) {
	spans, err := t.spans(ctx)
	if err != nil {
		return nil, err
	}
	rows, retained, foreignRecords := newMultiset(), spans[0].First == 0, int64(0)
	_, err = t.read(ctx, nil, func(published kafka.Record) error {
		m, err := t.decoder.Decode(published)
		switch {
		case err != nil:
			foreignRecords++
			return nil
		case !counts(m.Origin):
			return nil
		case m.Op == record.Truncate:
			rows.Close()
			rows, retained, foreignRecords = newMultiset(), true, 0
		}
		if m.Before.Exists() {
			err = rows.add(t.latest(m.Before), tally{destination: -1})
		}
		if m.After.Exists() && err == nil {
			err = rows.add(t.latest(m.After), tally{destination: 1})
		}
		return err
	})
	if err == nil && !retained {
		err = errExpired
	}
	if err != nil {
		rows.Close()
		return nil, err
	}
	if foreignRecords > 0 {
		r.add(Difference{Kind: Extra, Key: map[string]string{"record": "not written by this pipeline"}}, foreignRecords)
	}
	return rows, nil
}

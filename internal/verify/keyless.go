package verify

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/fold"
	"pgcdc/internal/postgres"
	"pgcdc/record"
)

// tally is how often a table and its replica have one row.
type tally struct{ table, replica int64 }

func (t tally) pack(dst []byte) []byte {
	return binary.AppendVarint(binary.AppendVarint(dst, t.table), t.replica)
}

func unpackTally(data []byte) (t tally) {
	table, n := binary.Varint(data)
	replica, _ := binary.Varint(data[n:])
	return tally{table, replica}
}

// multiset counts rows, which is all that can be done without a key.
type multiset struct {
	*fold.Map
	row, count []byte
}

func newMultiset() *multiset {
	return &multiset{Map: fold.New(func(older, newer []byte) []byte {
		a, b := unpackTally(older), unpackTally(newer)
		return tally{a.table + b.table, a.replica + b.replica}.pack(older[:0])
	})}
}

func (m *multiset) add(cells []record.Cell, t tally) error {
	m.row, m.count = pack(m.row[:0], cells), t.pack(m.count[:0])
	return m.Put(m.row, m.count)
}

func pack(dst []byte, cells []record.Cell) []byte {
	for _, c := range cells {
		dst = record.AppendElement(dst, c)
	}
	return dst
}

// addTable counts a table's published rows, as spell gives them.
func (m *multiset) addTable(ctx context.Context, s *source, r *Result, spell func(record.Row) []record.Cell) (postgres.Snapshot, error) {
	return s.scanOnce(ctx, s.published(func(row record.Row, diverted bool) error {
		if r.Rows++; diverted {
			r.Diverted++
			return nil
		}
		return m.add(spell(row), tally{table: 1})
	}))
}

// report adds the rows that one side has more often than the other. A diverted
// update leaves its old row behind, and the row that it made can be removed
// without having been added. No key tells which rows those are, so under
// dead-letter as many extra ones are excused as there can be.
func (m *multiset) report(s *source, fields []record.Field, r *Result) error {
	diverts, excusable := s.mapping.OnViolation == config.DeadLetter, r.Diverted
	err := m.Each(func(row, value []byte) error {
		t := unpackTally(value)
		if diverts && t.replica < 0 {
			excusable, t.replica = excusable-t.replica, 0
		}
		if t.table > t.replica {
			r.add(Difference{Kind: Missing, Key: spellRow(fields, row)}, t.table-t.replica)
		} else if t.table < t.replica {
			r.add(Difference{Kind: Extra, Key: spellRow(fields, row)}, t.replica-t.table)
		}
		return nil
	})
	if r.Extra > 0 && r.Extra <= excusable {
		r.Notes = append(r.Notes, fmt.Sprintf("%d rows that the table lacks are put down to diverted updates", r.Extra))
		r.Extra, r.Differences = 0, slices.DeleteFunc(r.Differences, func(d Difference) bool { return d.Kind == Extra })
	}
	return err
}

func spellRow(fields []record.Field, packed []byte) map[string]string {
	texts := map[string]string{}
	for cell := range record.BytesCell(packed).Elements() {
		f := fields[len(texts)]
		texts[f.Name] = fmt.Sprintf("%.200s", f.Text(cell))
	}
	return texts
}

var errExpired = errors.New("the start of its log has expired, and it has no key to fold by\n  fix: pgcdc verify --repair copies it again")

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

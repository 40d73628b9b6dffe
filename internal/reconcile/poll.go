package reconcile

import (
	"context"
	"fmt"
	"hash/fnv"
	"maps"
	"math"
	"time"

	"pgcdc/catalog"
	"pgcdc/decode"
	"pgcdc/internal/mapping"
	"pgcdc/internal/postgres"
	"pgcdc/internal/state"
	"pgcdc/record"
)

// maxLookback bounds the rows that are remembered. Any more are sent on each poll.
const maxLookback = 1_000_000

// Lookback remembers the rows that a poll will read again, so that the unchanged
// ones are not sent again. One poll uses it at a time.
type Lookback struct {
	rows map[uint64]polledRow // by the hash of the key
}

type polledRow struct {
	hash   uint64
	cursor record.Cursor
}

// pollJob reads a source in the order of its cursor and then its key, which gets
// past any number of equal cursors.
type pollJob struct {
	*Source
	lookback *Lookback
	progress state.Poll
	// all reads every row and sends it, as the one range of a copy.
	all bool

	cursor *decode.Target
	order  []catalog.Column
	after  []string
}

// Poll makes the job that reads a polled source from its cursor, or as a copy
// all of it. lookback is kept from one successful job to the next.
func Poll(s *Source, t *state.Table, lookback *Lookback) Job {
	return &pollJob{Source: s, lookback: lookback, progress: t.Poll, all: t.Copy != nil}
}

func (*pollJob) Observe([]record.Change) bool { return true }

func (j *pollJob) Run(ctx context.Context) (err error) {
	column, _ := mapping.Resolve(&j.version().Shape, j.Poll.Cursor)
	if j.cursor, err = decode.NewTarget(j.version(), []catalog.Column{column}); err != nil {
		return err
	}
	j.order = append([]catalog.Column{column}, j.indexKey()...)
	if j.all || j.progress.Column != column.Name {
		j.progress, j.lookback.rows = state.Poll{Column: column.Name, Reconciled: time.Now()}, map[uint64]polledRow{}
	}
	from, err := j.lookbackStart()
	if err != nil {
		return err
	}
	chunks := newChunker(j.Source)
	if j.lookback.rows == nil {
		if err := j.recall(ctx, chunks, from); err != nil {
			return err
		}
	}
	return j.pages(ctx, chunks, from, nil, func(v view, ch *chunk, done bool) error { return j.send(ctx, v, chunks, ch, done) })
}

// pages reads the rows with a cursor between two bounds, which may be nil. page
// must release the chunk, or have it released.
func (j *pollJob) pages(ctx context.Context, chunks *chunker, from, through []string, page func(v view, ch *chunk, done bool) error) error {
	j.after = nil
	for done := false; !done; {
		ch, err := chunks.next(ctx)
		if err != nil {
			return err
		}
		err = j.read(ctx, func(v view) error {
			limit := chunks.limit
			q := j.selectColumns(j.Mapping.Target.Columns()).Also(postgres.Identifier(j.order[0].Name))
			for _, c := range j.order {
				q.Where(postgres.Identifier(c.Name) + " IS NOT NULL")
			}
			q.Compare(j.order[:1], ">=", from).Compare(j.order[:1], "<=", through).Compare(j.order, ">", j.after)
			if err := chunks.fill(ctx, v, q.Order(j.order, limit), ch); err != nil {
				return err
			}
			if done = !ch.cut && len(ch.rows) < limit; !done {
				last := len(ch.rows) - 1
				j.after = append([]string{string(ch.extras[last])}, ch.rows[last].Texts(j.positions(j.indexKey()))...)
			}
			return page(v, ch, done)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// recall rebuilds the lookback after a restart. If it is not as it was
// published, it is left empty and its rows are sent again.
func (j *pollJob) recall(ctx context.Context, chunks *chunker, from []string) error {
	j.lookback.rows = map[uint64]polledRow{}
	if j.progress.Cursor == nil {
		return nil
	}
	progress := j.progress
	err := j.pages(ctx, chunks, from, []string{*progress.Cursor}, func(_ view, ch *chunk, _ bool) error {
		defer chunks.release(ch)()
		_, err := j.changed(ch)
		return err
	})
	if j.progress = progress; j.digest() != progress.Digest {
		clear(j.lookback.rows)
	}
	return err
}

func (j *pollJob) send(ctx context.Context, v view, chunks *chunker, ch *chunk, done bool) error {
	rows, err := j.changed(ch)
	if err != nil {
		return err
	}
	if err := j.forgetOld(); err != nil {
		return err
	}
	if j.progress.Digest = j.digest(); done {
		if j.progress.NullCursors, err = j.countNulls(ctx, v); err != nil {
			return err
		}
	}
	progress := j.progress
	return j.step(ctx, v, j, func(t *state.Table) Output {
		t.Poll = progress
		if j.all {
			t.Copy.Rows += int64(len(rows))
			if done {
				t.Copy.Ranges = nil
			}
		}
		return Output{Rows: rows, Release: chunks.release(ch), Done: done}
	})
}

// changed returns the rows that are not as last sent, and moves the cursor.
func (j *pollJob) changed(ch *chunk) (rows []record.Row, err error) {
	memory := j.cursor.Prepare(&record.Batch{})
	for i, row := range ch.rows {
		cell, err := j.cursor.Row(memory, ch.extras[i:i+1])
		if err != nil {
			return nil, err
		}
		cursor, err := record.CursorOf(j.cursor.Schema().Field(0), cell.Cells()[0])
		if err != nil {
			return nil, err
		}
		// An infinite cursor would hide every later row.
		if !cell.Cells()[0].Marked() {
			j.progress.Cursor = new(record.FormatCursor(cursor))
		}
		key, now := hashOf(row.AppendKey(nil, j.Mapping.Key)), polledRow{hashOf(row.AppendCells(nil)), cursor}
		was, known := j.lookback.rows[key]
		if !known || was.hash != now.hash {
			rows = append(rows, row)
		}
		if known || len(j.lookback.rows) < maxLookback {
			j.lookback.rows[key] = now
		}
	}
	return rows, nil
}

// lookbackStart is the cursor from which the next poll reads, or nil for all.
func (j *pollJob) lookbackStart() ([]string, error) {
	start, ok, err := j.start()
	if !ok {
		return nil, err
	}
	return []string{record.FormatCursor(start)}, nil
}

func (j *pollJob) start() (start record.Cursor, ok bool, err error) {
	field := j.cursor.Schema().Field(0)
	kind, err := record.CursorType(field)
	if err != nil || j.progress.Cursor == nil {
		return start, false, err
	}
	if start, err = record.ParseCursor(kind, *j.progress.Cursor); err != nil || kind == record.String {
		return start, err == nil, err
	}
	back := j.Poll.Lookback.Count
	if kind == record.Timestamp {
		back = j.Poll.Lookback.Time.Microseconds()
	}
	start, err = record.CursorOf(record.Field{Type: kind}, record.IntCell(max(start.Cell().Int(), math.MinInt64+back)-back))
	if field.Refinement == record.Date { // Postgres will round the bound down to a day
		day := (24 * time.Hour).Microseconds()
		start, err = record.CursorOf(field, record.IntCell(int64(math.Floor(float64(start.Cell().Int())/float64(day)))))
	}
	return start, err == nil, err
}

func (j *pollJob) forgetOld() error {
	start, ok, err := j.start()
	isString := j.cursor.Schema().Field(0).Type == record.String
	maps.DeleteFunc(j.lookback.rows, func(_ uint64, row polledRow) bool {
		// Strings come in the server's order, and have no lookback.
		order, _ := record.CompareCursor(row.cursor, start)
		return ok && (order < 0 || isString && order != 0)
	})
	return err
}

func (j *pollJob) digest() (sum uint64) {
	for _, row := range j.lookback.rows {
		sum += row.hash
	}
	return sum
}

// countNulls counts the rows that a poll cannot reach. Only a copy looks for NULL
// keys, which the cursor's index cannot find.
func (j *pollJob) countNulls(ctx context.Context, v view) (count int64, err error) {
	condition := postgres.Identifier(j.order[0].Name) + " IS NULL"
	for _, c := range j.order[1:] {
		if j.all {
			condition += " OR " + postgres.Identifier(c.Name) + " IS NULL"
		}
	}
	err = j.selectColumns(nil).Also("count(*)").Where(condition).Each(ctx, v, func(values [][]byte) (bool, error) {
		_, err := fmt.Sscan(string(values[0]), &count)
		return false, err
	})
	return count, err
}

// hashOf is the same in every run, since the digest is stored.
func hashOf(data []byte) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(data)
	return h.Sum64()
}

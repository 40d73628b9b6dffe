package backfill

import (
	"context"
	"hash/fnv"
	"maps"
	"math"
	"time"

	"pgcdc/record"
)

// maxLookback bounds the rows that are remembered. Any more are sent on each poll.
const maxLookback = 1_000_000

// lookback remembers the rows that a poll will read again, so that the unchanged
// ones are not sent again. One poll uses it at a time.
type lookback struct {
	rows map[uint64]polledRow // by the hash of the key
}

type polledRow struct {
	hash   uint64
	cursor record.Cursor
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
		defer ch.release()
		_, err := j.changed(ch)
		return err
	})
	j.progress = progress
	if j.digest() != progress.Digest {
		clear(j.lookback.rows)
	}
	return err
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
	back := j.poll.Lookback.Count
	if kind == record.Timestamp {
		back = j.poll.Lookback.Time.Microseconds()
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

// hashOf is the same in every run, since the digest is stored.
func hashOf(data []byte) uint64 {
	h := fnv.New64a()
	_, _ = h.Write(data)
	return h.Sum64()
}

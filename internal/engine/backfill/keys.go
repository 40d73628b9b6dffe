package backfill

import (
	"context"
	"fmt"
	"slices"

	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// keysJob reads the keys that were waiting when it began.
type keysJob struct {
	*Source
	*recent
	left []state.Key
}

// Keys makes the job that reads a table's waiting keys.
func Keys(s *Source, keys []state.Key) Job {
	return &keysJob{s, newRecent(s.Mapping.Key), slices.Clone(keys)}
}

func (j *keysJob) Run(ctx context.Context) error {
	if err := j.awaitWriters(ctx); err != nil {
		return err
	}
	chunks := newChunker(j.Source)
	for len(j.left) > 0 {
		ch, err := chunks.next(ctx)
		if err != nil {
			return err
		}
		if err := j.read(ctx, func(v view) error { return j.readChunk(ctx, v, chunks, ch) }); err != nil {
			return err
		}
	}
	return nil
}

func (j *keysJob) readChunk(ctx context.Context, v view, chunks *chunker, ch *chunk) error {
	j.took(v.snapshot)
	var keys []state.Key
	for keys == nil || ch.cut { // a cut chunk cannot show which keys are absent
		keys = j.left[:min(chunks.limit, len(j.left))]
		values := make([][]string, len(keys))
		for i, k := range keys {
			values[i] = k.Values
		}
		if err := chunks.fill(ctx, v, v.selectColumns(j.Mapping.Target.Columns()).In(j.topicKey(), values), ch); err != nil {
			return err
		}
	}
	gone, err := j.absent(keys, ch.rows)
	if err != nil {
		return err
	}
	j.left = j.left[len(keys):]
	done := len(j.left) == 0
	return j.step(ctx, v, j, func(t *state.Table) Output {
		t.Keys = t.Keys[len(keys):]
		j.advance(v.snapshot)
		return Output{Rows: j.current(ch.rows, j.Mapping.Key), Gone: j.current(gone, j.Codec.Key()), Release: chunks.release(ch), Done: done}
	})
}

// absent returns the published keys that no row has, or none that passes the filter.
func (j *keysJob) absent(keys []state.Key, rows []record.Row) (gone []record.Row, err error) {
	present := map[string]bool{}
	for _, row := range rows {
		present[string(row.AppendKey(nil, j.Mapping.Key))] = j.Mapping.Matches(row)
	}
	for _, k := range keys {
		if k.Published == nil {
			continue
		}
		key, err := j.Codec.DecodeKey(k.Published)
		if err != nil {
			return nil, fmt.Errorf("key %q: %w", k.Values, err)
		}
		if !present[string(key.AppendKey(nil, j.Codec.Key()))] {
			gone = append(gone, key)
		}
	}
	return gone, nil
}

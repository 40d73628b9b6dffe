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
	*source
	*recent
	left []state.Key
}

// newKeysJob makes the job that reads a table's waiting keys.
func newKeysJob(s *source, keys []state.Key) job {
	return &keysJob{s, newRecent(s.Mapping.Key), slices.Clone(keys)}
}

func (j *keysJob) Run(ctx context.Context) error {
	if err := j.awaitWriters(ctx); err != nil {
		return err
	}
	chunks := newChunker(j.source)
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
	for keys == nil || ch.overflowed { // a chunk that overflowed cannot show which keys are absent
		keys = j.left[:min(chunks.limit, len(j.left))]
		values := make([][]string, len(keys))
		for i, k := range keys {
			values[i] = k.Values
		}
		if err := chunks.fill(ctx, v, v.reader(j.Mapping.Target.Columns()).Query().In(j.topicKey(), values), ch); err != nil {
			return err
		}
	}
	gone, err := j.absent(keys, ch.rows)
	if err != nil {
		return err
	}
	j.left = j.left[len(keys):]
	return j.step(ctx, v, j, keysRead{read{ch, ch.rows, v.snapshot, j.recent, len(j.left) == 0}, len(keys), gone, j.Route.Format.Key()})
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
		key, err := j.Route.Format.DecodeKey(k.Published)
		if err != nil {
			return nil, fmt.Errorf("key %q: %w", k.Values, err)
		}
		if !present[string(key.AppendKey(nil, j.Route.Format.Key()))] {
			gone = append(gone, key)
		}
	}
	return gone, nil
}

package backfill

import (
	"context"
	"slices"

	"pgcdc/catalog"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
)

// partJob reads one part of a keyed table, a chunk at a time.
type partJob struct {
	*source
	*recent
	part *state.Part // the loop's
	left []catalog.Extent
	copy state.Copy
}

func newPartJob(s *source, c *state.Copy, part *state.Part) job {
	recent := newRecent(s.Mapping.Key)
	recent.untilIndexed = c.Compares()
	return &partJob{s, recent, part, slices.Clone(part.Extents), *c}
}

func (j *partJob) Run(ctx context.Context) error {
	comparison, err := j.compare(ctx, &j.copy)
	if err != nil {
		return err
	}
	defer comparison.close()
	if err := j.awaitWriters(ctx); err != nil {
		return err
	}
	chunks := newChunker(j.source)
	for len(j.left) > 0 {
		ch, err := chunks.next(ctx)
		if err == nil {
			err = comparison.catchUp(ctx, ch)
		}
		if err == nil {
			err = j.read(ctx, func(v view) error { return j.readChunk(ctx, v, chunks, ch, comparison) })
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j *partJob) readChunk(ctx context.Context, v view, chunks *chunker, ch *chunk, comparison *comparison) error {
	j.took(v.snapshot)
	var progress postgres.Progress
	extent, limit := j.left[0], chunks.limit
	err := chunks.measure(ch, func(add postgres.Each) (err error) {
		progress, err = v.reader(j.Mapping.Target.Columns()).Read(ctx, v, extent, limit, add)
		return err
	})
	if err != nil {
		return err
	}
	if progress.Void {
		j.left = nil
		return j.step(ctx, v, j, storeChanged{j.part, extent.Store, progress.Rest})
	}
	j.left = slices.Concat(progress.Rest, j.left[1:])
	result := partRead{read: read{ch, ch.rows, v.snapshot, j.recent, len(j.left) == 0}, part: j.part, left: j.left, count: len(ch.rows)}
	if result.rows, result.receipt, err = comparison.differing(ctx, ch.rows); err != nil {
		return err
	}
	return j.step(ctx, v, j, result)
}

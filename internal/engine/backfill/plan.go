package backfill

import (
	"context"
	"slices"

	"pgcdc/catalog"
	"pgcdc/emit/kafka"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// splitRows is the size from which a table is worth several workers' connections.
const splitRows = 100_000

// planJob starts a backfill: it notes the start offsets, and shares the table out among workers.
type planJob struct {
	*source
	repair  catalog.Repair
	workers int
}

func (*planJob) Observe([]record.Change) bool { return true }

func (j *planJob) Run(ctx context.Context) error {
	if _, err := receive(ctx, j.published); err != nil {
		return err
	}
	spans, err := j.kafka.Offsets(ctx, j.version().Topic)
	if err != nil {
		return err
	}
	plan, keyed := planned{parts: []*state.Part{{}}}, len(j.Mapping.Key) > 0
	for _, span := range spans {
		plan.startOffsets = append(plan.startOffsets, span.End)
	}
	// Whatever is written past the pages that the table has after this, the stream carries.
	if keyed && j.poll == nil {
		if err := j.awaitWriters(ctx); err != nil {
			return err
		}
	}
	return j.read(ctx, func(v view) error {
		plan.estimate = v.table.Rows
		entire := j.repair.All || j.repair.Prune
		if keyed && j.poll == nil {
			if plan.parts, entire, err = j.split(ctx, v, entire); err != nil {
				return err
			}
		}
		// Against an empty topic every row differs and no key is gone, so that needs no index.
		plan.prune = keyed && entire && slices.ContainsFunc(spans, func(span kafka.Span) bool { return span.End > span.First })
		if plan.prune && !j.repair.Resend {
			if plan.receipt, err = j.beginComparison(ctx); err != nil {
				return err
			}
		}
		return j.step(ctx, v, j, plan)
	})
}

// split reports whether its parts cover the entire table, which they may do unasked.
func (j *planJob) split(ctx context.Context, v view, entire bool) (parts []*state.Part, _ bool, err error) {
	stores, workers := j.repair.Leaves, j.workers
	if entire {
		stores = nil
	}
	if v.table.Rows < splitRows {
		workers = 1
	}
	extents, err := v.reader(nil).Extents(ctx, v, stores)
	for _, share := range catalog.Split(extents, workers) {
		parts = append(parts, &state.Part{Extents: share})
	}
	return parts, entire || len(extents) > 0 && extents[0].Store == 0, err
}

func (j *planJob) beginComparison(ctx context.Context) (state.Receipt, error) {
	index, err := j.useIndex()
	if err != nil {
		return state.Receipt{}, err
	}
	defer index.Close()
	return index.BeginComparison(ctx)
}

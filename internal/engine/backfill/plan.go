package backfill

import (
	"context"

	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// A table is split among workers once it is worth their connections.
const (
	splitRows  = 100_000
	sampleRows = 5000
)

// planJob starts a backfill: it notes the start offsets, and splits the table into ranges.
type planJob struct {
	*source
	reads bool
	parts int
}

// newPlanJob makes the job that starts a copy, for that many workers to read.
func newPlanJob(s *source, c *state.Copy, workers int) job {
	return &planJob{s, c.All || len(c.Leaves) > 0, workers}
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
	var plan planned
	for _, span := range spans {
		plan.startOffsets = append(plan.startOffsets, span.End)
	}
	if !j.reads {
		return j.stepAlone(ctx, j, plan)
	}
	return j.read(ctx, func(v view) error {
		plan.estimate = v.table.Rows
		if plan.ranges, err = j.split(ctx, v); err != nil {
			return err
		}
		return j.step(ctx, v, j, plan)
	})
}

// split cuts the key's order at the quantiles of a sample.
func (j *planJob) split(ctx context.Context, v view) ([]*state.Range, error) {
	ranges := []*state.Range{{}}
	if j.parts < 2 || v.table.Rows < splitRows || j.poll != nil || len(j.Mapping.Key) == 0 {
		return ranges, nil
	}
	var sample [][]string
	q := v.selectColumns(j.indexKey()).Sample(100*sampleRows/float64(v.table.Rows)).Order(j.indexKey(), 10*sampleRows)
	err := q.Each(ctx, v, func(values [][]byte) (bool, error) {
		sample = append(sample, texts(values))
		return true, nil
	})
	for part := 1; part < j.parts && len(sample) >= j.parts; part++ {
		bound := sample[part*len(sample)/j.parts]
		ranges[len(ranges)-1].Through = bound
		ranges = append(ranges, &state.Range{After: bound})
	}
	return ranges, err
}

func texts(values [][]byte) []string {
	strings := make([]string, len(values))
	for i, value := range values {
		strings[i] = string(value)
	}
	return strings
}

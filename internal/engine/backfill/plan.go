package backfill

import (
	"context"
	"slices"

	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// A table is split among workers once it is worth their connections.
const (
	splitRows  = 100_000
	sampleRows = 5000
)

// planJob starts a copy: it notes the cut, and splits the table into ranges.
type planJob struct {
	*Source
	reads bool
	parts int
}

// Plan makes the job that starts a copy, for that many workers to read.
func Plan(s *Source, c *state.Copy, workers int) Job {
	return &planJob{s, c.All || len(c.Leaves) > 0, workers}
}

func (*planJob) Observe([]record.Change) bool { return true }

func (j *planJob) Run(ctx context.Context) error {
	if _, err := receive(ctx, j.Published); err != nil {
		return err
	}
	spans, err := j.Kafka.Offsets(ctx, j.version().Topic)
	if err != nil {
		return err
	}
	var cut []int64
	for _, span := range spans {
		cut = append(cut, span.End)
	}
	var ranges []*state.Range
	var estimate int64
	apply := func(t *state.Table) Output {
		t.Copy.Cut, t.Copy.Ranges, t.Copy.Estimate = cut, ranges, estimate
		t.Copy.Prune = t.Copy.Prune && slices.Max(cut) > 0
		return Output{Done: true}
	}
	if !j.reads {
		return j.stepAlone(ctx, j, apply)
	}
	return j.read(ctx, func(v view) error {
		estimate = v.table.Rows
		if ranges, err = j.split(ctx, v); err != nil {
			return err
		}
		return j.step(ctx, v, j, apply)
	})
}

// split cuts the key's order at the quantiles of a sample.
func (j *planJob) split(ctx context.Context, v view) ([]*state.Range, error) {
	ranges := []*state.Range{{}}
	if j.parts < 2 || v.table.Rows < splitRows || j.Poll != nil || len(j.Mapping.Key) == 0 {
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

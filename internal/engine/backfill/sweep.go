package backfill

import (
	"context"
	"hash/maphash"
	"slices"

	"pgcdc/decode"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

// touchedBits is the size of the filter of keys published during a sweep.
const touchedBits = 1 << 23

// sweepJob ends a copy by deleting the keys that the table no longer has.
type sweepJob struct {
	*Source
	scan   topics.Scan
	lookUp bool
	// lots bounds the steps that wait for their watermarks.
	lots chan struct{}

	// touched has a bit for each key's hash. A false hit only puts the key off
	// to another sweep, so the memory is fixed however busy the table is.
	touched []uint64
	seed    maphash.Seed
	scratch []byte
	vetoed  bool
}

// Sweep makes the job that ends a table's copy.
func Sweep(s *Source, t *state.Table) Job {
	j := &sweepJob{
		Source: s, scan: topics.Scan{Kafka: s.Kafka, Topic: s.version().Topic, Codec: s.Codec, From: t.Emptied, Cut: t.Copy.Cut}, lookUp: !t.Copy.All,
		lots: make(chan struct{}, 2), seed: maphash.MakeSeed(),
	}
	for range cap(j.lots) {
		j.lots <- struct{}{}
	}
	return j
}

func (j *sweepJob) Observe(changes []record.Change) bool {
	if j.touched == nil {
		j.touched = make([]uint64, touchedBits/64)
	}
	for i := range changes {
		for _, row := range [...]record.Row{changes[i].Before, changes[i].After} {
			if row.Exists() {
				word, bit := j.place(row, j.Mapping.Key)
				j.touched[word] |= bit
			}
		}
	}
	return true
}

func (j *sweepJob) place(row record.Row, key []int) (word, bit uint64) {
	j.scratch = row.AppendKey(j.scratch[:0], key)
	hash := maphash.Bytes(j.seed, j.scratch) % touchedBits
	return hash / 64, 1 << (hash % 64)
}

func (j *sweepJob) Run(ctx context.Context) error {
	if _, err := receive(ctx, j.Published); err != nil {
		return err
	}
	if j.lookUp {
		if err := j.awaitWriters(ctx); err != nil {
			return err
		}
	}
	if _, err := j.scan.Stale(ctx, func(keys []record.Row) error { return j.sweep(ctx, keys) }); err != nil {
		return err
	}
	return j.stepAlone(ctx, j, func(t *state.Table) Output {
		t.Copy.Prune = j.vetoed
		return Output{Done: true}
	})
}

func (j *sweepJob) sweep(ctx context.Context, keys []record.Row) error {
	if _, err := receive(ctx, j.lots); err != nil {
		return err
	}
	apply := func(*state.Table) Output {
		j.lots <- struct{}{}
		return Output{Gone: j.untouched(keys)}
	}
	if !j.lookUp {
		return j.stepAlone(ctx, j, apply)
	}
	return j.read(ctx, func(v view) (err error) {
		if keys, err = j.absent(ctx, v, keys); err != nil {
			return err
		}
		return j.step(ctx, v, j, apply)
	})
}

func (j *sweepJob) untouched(keys []record.Row) []record.Row {
	return slices.DeleteFunc(keys, func(key record.Row) bool {
		word, bit := j.place(key, j.Codec.Key())
		touched := j.touched != nil && j.touched[word]&bit != 0
		j.vetoed = j.vetoed || touched
		return touched
	})
}

func (j *sweepJob) absent(ctx context.Context, v view, keys []record.Row) ([]record.Row, error) {
	target, err := decode.NewTarget(j.version(), j.topicKey())
	if err != nil {
		return nil, err
	}
	values := make([][]string, len(keys))
	for i, key := range keys {
		values[i] = key.Texts(j.Codec.Key())
	}
	memory, present := target.Prepare(&record.Batch{}), map[string]bool{}
	err = v.selectColumns(j.topicKey()).In(j.topicKey(), values).Each(ctx, v, func(values [][]byte) (bool, error) {
		row, err := target.Row(memory, values)
		present[string(row.AppendCells(nil))] = true
		return true, err
	})
	return slices.DeleteFunc(keys, func(key record.Row) bool { return present[string(key.AppendKey(nil, j.Codec.Key()))] }), err
}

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
	*source
	scan   topics.Scan
	lookUp bool
	// turns bounds the steps that wait for their watermarks.
	turns chan struct{}

	// touched has a bit for each key's hash. A false hit only puts the key off
	// to another sweep, so the memory is fixed however busy the table is.
	touched []uint64
	seed    maphash.Seed
	scratch []byte
	vetoed  bool
}

// newSweepJob makes the job that ends a table's copy.
func newSweepJob(s *source, t *state.Table) job {
	j := &sweepJob{
		source: s, scan: topics.Scan{Kafka: s.kafka, Topic: s.version().Topic, Codec: s.Route.Codec, From: t.Emptied, Cut: t.Copy.Cut}, lookUp: !t.Copy.All,
		turns: make(chan struct{}, 2), seed: maphash.MakeSeed(),
	}
	for range cap(j.turns) {
		j.turns <- struct{}{}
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
	if _, err := receive(ctx, j.published); err != nil {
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
	return j.stepAlone(ctx, j, swept{j})
}

func (j *sweepJob) sweep(ctx context.Context, keys []record.Row) error {
	if _, err := receive(ctx, j.turns); err != nil {
		return err
	}
	if !j.lookUp {
		return j.stepAlone(ctx, j, staleFound{j, keys})
	}
	return j.read(ctx, func(v view) (err error) {
		if keys, err = j.absent(ctx, v, keys); err != nil {
			return err
		}
		return j.step(ctx, v, j, staleFound{j, keys})
	})
}

// confirm drops the keys that the stream has published since the sweep began.
func (j *sweepJob) confirm(keys []record.Row) []record.Row {
	j.turns <- struct{}{}
	return slices.DeleteFunc(keys, func(key record.Row) bool {
		word, bit := j.place(key, j.Route.Codec.Key())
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
		values[i] = key.Texts(j.Route.Codec.Key())
	}
	memory, present := target.Prepare(&record.Batch{}), map[string]bool{}
	err = v.selectColumns(j.topicKey()).In(j.topicKey(), values).Each(ctx, v, func(values [][]byte) (bool, error) {
		row, err := target.Row(memory, values)
		present[string(row.AppendCells(nil))] = true
		return true, err
	})
	return slices.DeleteFunc(keys, func(key record.Row) bool { return present[string(key.AppendKey(nil, j.Route.Codec.Key()))] }), err
}

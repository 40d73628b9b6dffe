package backfill

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/internal/store/state"
	"pgcdc/internal/test/sketch"
	"pgcdc/record"
)

func newKeyedQueue(t *testing.T) *Queue {
	stored := &state.Table{Name: sketch.Name, History: catalog.History{{Key: []catalog.KeyField{{Field: "id"}}}}}
	return NewScheduler(t.Context(), config.Default(), nil, nil, nil).NewQueue(stored, nil)
}

// next assigns the queue's first task to a job that never runs, and returns a step of it.
func next(t *testing.T, q *Queue, kind taskKind, r result) *Step {
	first := q.tasks(time.Now())[0]
	require.Equal(t, kind, first.kind)
	j := &planJob{}
	q.running[j] = assignment{first, func() {}}
	q.scheduler.workersFor(first).busy++
	return &Step{job: j, result: r}
}

// chunkOf is a read whose snapshot has seen no transaction.
func chunkOf(t *testing.T, last bool, ids ...int64) read {
	schema, err := record.NewSchema([]record.Field{{Name: "id", Type: record.Int64}})
	require.NoError(t, err)
	r := read{chunk: &chunk{}, recent: newRecent([]int{0}), last: last}
	for _, id := range ids {
		row, err := record.NewRow(schema, []any{id})
		require.NoError(t, err)
		r.chunk.rows = append(r.chunk.rows, row)
	}
	return r
}

func TestBackfillIsPlannedReadAndSwept(t *testing.T) {
	q, keys := newKeyedQueue(t), &state.Range{}
	q.Schedule(catalog.Everything("first"))
	q.Schedule(catalog.Repair{Reason: "second", Prune: true})
	q.Apply(next(t, q, planCopy, planned{startOffsets: []int64{5}, ranges: []*state.Range{keys}}))

	step := next(t, q, readRange, rangeRead{chunkOf(t, false, 1, 2), keys, []string{"2"}})
	require.Len(t, q.Apply(step).Rows, 2)
	require.Equal(t, []*state.Range{{After: []string{"2"}}}, q.stored.Copy.Ranges)
	require.True(t, q.Wants(step))
	step.result = rangeRead{chunkOf(t, true, 3), keys, []string{"2"}}
	q.Apply(step)
	require.EqualValues(t, 3, q.stored.Copy.Rows)

	// A key that the stream has touched meanwhile is left to another sweep.
	q.Apply(next(t, q, sweepTopic, swept{&sweepJob{vetoed: true}}))
	require.Equal(t, "first", q.stored.Copy.Reason)
	q.Apply(next(t, q, sweepTopic, swept{&sweepJob{}}))
	require.Equal(t, "second", q.stored.Copy.Reason)

	// An empty topic needs no sweep.
	q.Apply(next(t, q, planCopy, planned{startOffsets: []int64{0}}))
	require.Nil(t, q.stored.Copy)
	require.Zero(t, q.scheduler.long.busy)
}

func TestRowThatAnUnseenTransactionChangedIsNotPublished(t *testing.T) {
	q := newKeyedQueue(t)
	q.AddKeys([]state.Key{{Values: []string{"1"}}, {Values: []string{"2"}}, {Values: []string{"3"}}})
	r := chunkOf(t, true, 1, 2)
	r.recent.Observe([]record.Change{{Origin: record.Origin{XID: 9}, Op: record.Update, After: r.chunk.rows[0]}})
	rows := q.Apply(next(t, q, readKeys, keysRead{read: r, count: 2})).Rows
	require.Len(t, rows, 1)
	require.Equal(t, []string{"2"}, rows[0].Texts([]int{0}))
	require.Equal(t, []state.Key{{Values: []string{"3"}}}, q.stored.Keys)
}

func TestBackfillOfEveryRowReplacesAllOthers(t *testing.T) {
	q := newKeyedQueue(t)
	q.Schedule(catalog.Repair{Leaves: []uint32{7}})
	step := next(t, q, planCopy, planned{})
	q.Postpone(catalog.Everything("stale"))
	q.AddKeys([]state.Key{{Values: []string{"1"}}})
	q.Schedule(catalog.Everything("asked for"))
	require.False(t, q.Wants(step))
	require.Equal(t, catalog.Everything("asked for"), q.stored.Copy.Repair)
	require.Empty(t, q.stored.Keys)
	require.False(t, q.stored.Stale.Needed())
}

func TestTooManyKeysBecomeABackfillThatRestartsNone(t *testing.T) {
	q, many := newKeyedQueue(t), []state.Key{{Values: []string{strings.Repeat("x", maxQueuedKeyBytes)}}}
	instead := q.AddKeys(many)
	require.True(t, instead.All)
	q.Schedule(instead)
	q.Apply(next(t, q, planCopy, planned{startOffsets: []int64{0}, ranges: []*state.Range{{}}}))
	require.False(t, q.AddKeys(many).Needed())
	require.True(t, q.stored.Queued.All)
}

func TestFailedJobIsTriedAgainLater(t *testing.T) {
	for err, stored := range map[error]string{errChanged: "", errors.New("no space"): "no space"} {
		q, before := newKeyedQueue(t), time.Now()
		q.Schedule(catalog.Everything("it is new"))
		q.Fail(Failure{job: next(t, q, planCopy, nil).job, err: err})
		require.Equal(t, stored, q.stored.Failure)
		require.False(t, q.Busy() || q.HasWork(before))
		require.True(t, q.HasWork(time.Now().Add(time.Minute)))
	}
}

package backfill

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/internal/store/keyindex"
	"pgcdc/internal/store/state"
	"pgcdc/internal/test/sketch"
	"pgcdc/record"
)

func newKeyedQueue(t *testing.T) *Queue {
	stored := &state.Table{Name: sketch.Name, History: catalog.History{{Key: []catalog.KeyField{{Field: "id"}}}}}
	return NewScheduler(t.Context(), config.Default(), nil, nil, nil, nil).NewQueue(stored, nil)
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
	r.rows = r.chunk.rows
	return r
}

func partOf(extents ...catalog.Extent) *state.Part { return &state.Part{Extents: extents} }

func TestBackfillIsPlannedReadAndSwept(t *testing.T) {
	q, part := newKeyedQueue(t), partOf(catalog.Extent{Store: 1, End: 9})
	q.Schedule(catalog.Everything("first"))
	q.Schedule(catalog.Repair{Reason: "second", Prune: true})
	q.Apply(next(t, q, planCopy, planned{startOffsets: []int64{5}, parts: []*state.Part{part}, prune: true}))

	left := []catalog.Extent{{Store: 1, Page: 4, End: 9}}
	step := next(t, q, readPart, partRead{chunkOf(t, false, 1, 2), part, left, 7, state.Receipt{Number: 3}})
	require.Len(t, q.Apply(step).Rows, 2)
	require.Equal(t, []*state.Part{partOf(left...)}, q.stored.Copy.Parts)
	require.True(t, q.Wants(step))
	step.result = partRead{chunkOf(t, true, 3), part, nil, 1, state.Receipt{Number: 2}}
	q.Apply(step)
	require.Equal(t, []int64{8, 3}, []int64{q.stored.Copy.Rows, q.stored.Copy.Sent})
	require.EqualValues(t, 3, q.stored.Copy.Receipt.Number, "the latest receipt vouches for the earlier ones")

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
	q.Apply(next(t, q, planCopy, planned{startOffsets: []int64{0}, parts: []*state.Part{{}}}))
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

func TestStoreWithANewFileIsReadAgainOnce(t *testing.T) {
	q, other, anew := newKeyedQueue(t), catalog.Extent{Store: 2, End: 1}, catalog.Extent{Store: 1, File: 8, End: 3}
	parts := []*state.Part{partOf(catalog.Extent{Store: 1, End: 4}), partOf(catalog.Extent{Store: 1, Page: 4, End: 8}), partOf(catalog.Extent{Store: 1, Page: 8, End: 9}, other)}
	q.Schedule(catalog.Everything("it is new"))
	q.Apply(next(t, q, planCopy, planned{startOffsets: []int64{0}, parts: parts}))
	q.Apply(next(t, q, readPart, storeChanged{parts[0], 1, []catalog.Extent{anew}}))
	require.Equal(t, []*state.Part{partOf(anew), partOf(other)}, q.stored.Copy.Parts)
	require.False(t, q.Busy())
}

func TestComparisonWhoseMarksAreLostIsPlannedAgain(t *testing.T) {
	q := newKeyedQueue(t)
	q.Schedule(catalog.Everything("it was rewritten"))
	q.Apply(next(t, q, planCopy, planned{startOffsets: []int64{5}, prune: true}))
	require.True(t, q.Fail(Failure{job: next(t, q, sweepTopic, nil).job, err: keyindex.ErrMarksLost}))
	require.Equal(t, state.Planning, q.stored.Copy.Stage())
}

func TestAuditGivesWayToAnyRepair(t *testing.T) {
	q, now := newKeyedQueue(t), time.Now()
	q.scheduler.auditEvery, q.stored.Compared = time.Hour, now
	require.False(t, q.BeginAudit(now.Add(time.Minute)))
	require.True(t, q.BeginAudit(now.Add(time.Hour)))
	require.False(t, q.stored.Backfilling())
	q.Schedule(catalog.Repair{Leaves: []uint32{7}})
	require.True(t, q.stored.Backfilling())
}

package backfill

import (
	"log/slog"
	"slices"

	"pgcdc/catalog"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// Step is something that a job has read, placed in the stream by a watermark.
type Step struct {
	Table record.Table
	// Seen is the table's catalog entry at the watermark, if the job looked. The job
	// goes on reading it, so it must not be changed.
	Seen   *catalog.Table
	job    job
	result result
}

// result is one of the types below. A job only describes what it has read: all
// that follows for the table's state is in [Queue.Apply].
type result interface{ isResult() }

type (
	// planned starts a backfill.
	planned struct {
		startOffsets []int64
		ranges       []*state.Range
		estimate     int64
	}
	// rangeRead is the next chunk of a range, up to the key after.
	rangeRead struct {
		read
		progress *state.Range
		after    []string
	}
	// keysRead answers the first count of the table's waiting keys.
	keysRead struct {
		read
		count int
		// gone are the keys to delete, whose fields are at goneKey.
		gone    []record.Row
		goneKey []int
	}
	// polled has the changed rows of one page of a polled source.
	polled struct {
		chunk    *chunk
		rows     []record.Row
		progress state.Poll
		// snapshot says that the poll is the one range of a backfill.
		snapshot, last bool
	}
	// keylessBegun says that a keyless table's snapshot follows.
	keylessBegun struct{ rows *keylessRows }
	// staleFound has keys that the topic holds and the table does not.
	staleFound struct {
		sweep *sweepJob
		keys  []record.Row
	}
	// swept ends a sweep.
	swept struct{ sweep *sweepJob }
)

func (planned) isResult()      {}
func (rangeRead) isResult()    {}
func (keysRead) isResult()     {}
func (polled) isResult()       {}
func (keylessBegun) isResult() {}
func (staleFound) isResult()   {}
func (swept) isResult()        {}

// read is a chunk of a keyed table, and what it takes to tell which rows are still current.
type read struct {
	chunk    *chunk
	snapshot postgres.Snapshot
	recent   *recent
	last     bool
}

func (r read) output() Output {
	r.recent.advance(r.snapshot)
	return Output{Rows: r.recent.current(r.chunk.rows, r.recent.key), chunk: r.chunk}
}

// Output is what a step publishes, at its watermark's position. It must go into the
// same Kafka transaction as the table's state.
type Output struct {
	// StartsOver says that a keyless table's snapshot begins here. The rest of it comes
	// from [Queue.NextKeyless], and the table's later changes must wait for that.
	StartsOver bool
	// Rows are rows of the mapping's target.
	Rows []record.Row
	// Gone are keys of the codec, to be deleted.
	Gone  []record.Row
	chunk *chunk
}

// Release gives the memory of Rows back to the job.
func (o Output) Release() {
	if o.chunk != nil {
		o.chunk.release()
	}
}

// Wants reports whether a step's job is still running. Any other step must be ignored.
func (q *Queue) Wants(step *Step) bool {
	_, running := q.running[step.job]
	return running
}

// Apply notes a wanted step's progress in the table's state, and says what to publish.
func (q *Queue) Apply(step *Step) (out Output) {
	t, last := q.stored, false
	switch r := step.result.(type) {
	case planned:
		t.Copy.Cut, t.Copy.Ranges, t.Copy.Estimate = r.startOffsets, r.ranges, r.estimate
		t.Copy.Prune = t.Copy.Prune && slices.Max(r.startOffsets) > 0
		last = true
	case rangeRead:
		t.Copy.Rows += int64(len(r.chunk.rows))
		r.progress.After = r.after
		if r.last {
			t.Copy.Ranges = slices.DeleteFunc(t.Copy.Ranges, func(other *state.Range) bool { return other == r.progress })
		}
		out, last = r.output(), r.last
	case keysRead:
		t.Keys = t.Keys[r.count:]
		out, last = r.output(), r.last
		out.Gone = r.recent.current(r.gone, r.goneKey)
	case polled:
		q.notePoll(r)
		out, last = Output{Rows: r.rows, chunk: r.chunk}, r.last
	case keylessBegun:
		q.keyless = r.rows
		out = Output{StartsOver: true, Rows: r.rows.catchUp()}
	case staleFound:
		out.Gone = r.sweep.confirm(r.keys)
	case swept:
		t.Copy.Prune = r.sweep.vetoed
		last = true
	}
	q.succeeded(step.job, last)
	return out
}

func (q *Queue) notePoll(r polled) {
	t := q.stored
	if r.progress.NullCursors > t.Poll.NullCursors {
		slog.Warn("rows with a NULL cursor or key are left out", "table", t.Name, "rows", r.progress.NullCursors)
	}
	t.Poll = r.progress
	if r.snapshot {
		t.Copy.Rows += int64(len(r.rows))
		if r.last {
			t.Copy.Ranges = nil
		}
	}
}

func (q *Queue) succeeded(j job, last bool) {
	q.stored.Failure = ""
	if last {
		q.end(j)
		q.finishCopy()
	}
}

// InKeyless reports whether a keyless table's snapshot has begun and not ended.
func (q *Queue) InKeyless() bool { return q.keyless != nil }

// NextKeyless returns more of a keyless table's snapshot. Without wait, it reports
// false if no rows are ready. The last output is empty, also if the read has failed.
func (q *Queue) NextKeyless(wait bool) (out Output, ready bool) {
	rows, t := q.keyless, q.stored
	ch, ready := rows.next(wait)
	switch {
	case !ready:
	case ch != nil:
		t.Copy.Rows += int64(len(ch.rows))
		q.succeeded(rows.job, false)
		q.scheduler.tools.wakeLoop() // a caller that takes one chunk at a time comes back for the next
		out = Output{Rows: rows.surviving(ch.rows), chunk: ch}
	case rows.err != nil:
		q.Fail(Failure{t.Name, rows.job, rows.err})
	default:
		t.Copy.Ranges, t.Copy.Prune = nil, false
		q.succeeded(rows.job, true)
	}
	return out, ready
}

package table

import (
	"slices"
	"sync/atomic"
	"time"

	"pgcdc/catalog"
	"pgcdc/internal/engine/backfill"
	"pgcdc/internal/engine/lane"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// Table is one table name, and the topic that is kept equal to it.
type Table struct {
	env    *environment
	stored *state.Table
	policy migration.Policy
	counts *Counts
	// resume is the first position that earlier sessions did not publish.
	resume record.Position
	// resumeTime is when the change there was committed, if the table was lagging.
	resumeTime time.Time

	// active is nil while the table has no version whose rows can be published.
	active *activeVersion
	// refusal is set while the table cannot have the topic that it needs.
	refusal *Refusal
	// watched and lastFinding are as in [watch.Known].
	watched     bool
	lastFinding *catalog.Table

	// enums is nil until the next rows are published; see noteLabels.
	enums []enumColumn

	// lane has all that the stream has brought and the table has not dealt with.
	lane *lane.Lane
	// relations are by OID, and direct lists those that the decoder has bound.
	relations map[uint32]*boundRelation
	direct    []uint32
	held      *hold
	// partitioned says that it has had partitions in this session.
	partitioned bool
	// refused is a row outside the lane that stops the pipeline.
	refused *record.Origin

	backfills *backfill.Queue
}

// Counts are a table's totals. They outlive sessions, and any goroutine may read them.
type Counts struct {
	Changes, Violations atomic.Int64
	// Audited counts the differences that audits have found.
	Audited atomic.Int64
	// Withheld counts the changes that were left to a backfill, for lack of a large value.
	Withheld atomic.Int64
}

// Phase is where a table stands. The watcher's findings move it between any two, and
// the stream's evidence moves it from Confirmed back to Unconfirmed.
type Phase string

// The phases.
const (
	// Unconfirmed tables await the watcher's look. They are new, have new settings, or
	// may have missed changes. Their rows are streamed, but no backfill runs.
	Unconfirmed Phase = "unconfirmed"
	// Confirmed tables have a fingerprint, from which the watcher can tell what a
	// migration has done. Only they run backfills.
	Confirmed Phase = "confirmed"
	// Blocked tables have a problem that a person must fix.
	Blocked Phase = "blocked"
	// Gone tables have been dropped, renamed or deselected. Their topics are kept.
	Gone Phase = "gone"
)

// Phase follows from the stored state, so that it is the same after a restart.
func (t *Table) Phase() Phase {
	switch {
	case t.stored.Absent:
		return Gone
	case len(t.stored.Problems) > 0:
		return Blocked
	case t.stored.Fingerprint == nil || !t.policy.Settings.Made(t.Latest()):
		return Unconfirmed
	}
	return Confirmed
}

// Name is the table's name.
func (t *Table) Name() record.Table { return t.stored.Name }

// Latest is its newest version, or nil.
func (t *Table) Latest() *catalog.Version { return t.stored.History.Latest() }

// Polled reports whether it is read by polling, and not from the stream.
func (t *Table) Polled() bool { return t.policy.Poll != nil }

// partial reports whether the settings leave out the rows that it has when the pipeline first starts.
func (t *Table) partial() bool { return !*t.env.Config.For(t.Name()).Snapshot.Initial }

// Resume is the first of its positions that earlier sessions did not publish.
func (t *Table) Resume() record.Position { return t.resume }

// Reasons for a doubt that, by themselves, do not mean that a change was missed.
const (
	Renamed = "it had another name for a while"
	wasGone = "it was gone for a while"
)

// Doubt invalidates the table at a place, on the stream's evidence.
func (t *Table) Doubt(reason string, at record.Origin) {
	t.do(at, func() error {
		t.doubt(reason)
		return nil
	})
}

// doubt is for evidence that the watcher may never see. The table is backfilled once the
// watcher has looked at it again.
func (t *Table) doubt(reason string) {
	t.invalidate(reason)
	t.askWatcher()
}

// invalidate notes that some of the table's changes are not being published.
func (t *Table) invalidate(reason string) {
	t.backfills.Stop()
	s := t.stored
	if s.Fingerprint != nil || s.Forgotten == "" && len(s.History) > 0 {
		s.Fingerprint, s.Evidence, s.Forgotten = nil, catalog.Evidence{}, reason
		t.markChanged()
	}
}

// markChanged has the table's state saved with the next commit.
func (t *Table) markChanged() {
	writer := t.env.Writer
	at := writer.Next().Commit
	if writer.Point().OpenXID == 0 {
		at-- // between transactions, the position is one past all that is published
	}
	if current, busy := t.lane.Current(); busy {
		at = current.Position.Commit
	}
	t.stored.NoteStanding(at)
	writer.State().Touch(t.stored)
	t.tellWatcher()
}

// askWatcher asks for a finding even if the catalog has not changed.
func (t *Table) askWatcher() {
	t.watched, t.lastFinding = true, nil
	t.tellWatcher()
}

func (t *Table) tellWatcher() {
	t.env.Knowledge.Set(t.Name(), watch.Known{Watched: t.watched, Table: t.lastFinding, History: slices.Clone(t.stored.History)})
}

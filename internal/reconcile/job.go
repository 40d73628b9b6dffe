package reconcile

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/time/rate"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/emit/avro"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/postgres"
	"pgcdc/internal/state"
	"pgcdc/record"
)

// Job is some reading of one table.
type Job interface {
	// Run reads, on a goroutine of its own, until it has written its last step.
	Run(ctx context.Context) error
	// Observe is called by the loop with the changes that it publishes while the
	// job runs. It answers false if the job has lost track, and must start again.
	Observe(changes []record.Change) bool
}

// Step is something that a job has read, placed in the stream.
type Step struct {
	Job  Job
	Name record.Table
	// Table is the table's catalog entry at the watermark, if the job looked.
	Table *catalog.Table
	// Apply is called by the loop, unless it has dropped the job by then. It
	// notes the job's progress in the table's state, and says what to publish.
	Apply func(*state.Table) Output
}

// Output is what a step publishes, at its watermark's position.
type Output struct {
	// Rows are rows of the mapping's target, to be published as copied.
	Rows []record.Row
	// Gone are keys of the codec, to be deleted.
	Gone []record.Row
	// Release is called, if set, once Rows are no longer needed.
	Release func()
	// Log is the rest of a copy of a table without a key.
	Log *LogCopy
	// Done says that this was the job's last step.
	Done bool
}

// Env is what all jobs of one run share.
type Env struct {
	DB         *postgres.DB
	Kafka      *kafka.Client
	Watermarks *postgres.Watermarks
	// Rate limits the rows read each second.
	Rate *rate.Limiter
	// Wake tells the loop that a LogCopy has rows.
	Wake func()
}

// Source is a table as it was when a job began. The loop drops the job if any
// of it changes.
type Source struct {
	*Env
	Mapping     *mapping.Mapping
	Codec       *avro.Codec
	Fingerprint *catalog.Fingerprint
	// Poll is set for a source that has no WAL.
	Poll *config.Poll
	// Published is closed once all that the loop published before the job began
	// has been committed.
	Published <-chan struct{}

	// The table as the job last read it, on its own goroutine.
	seen  *catalog.Table
	stamp string
}

func (s *Source) version() *catalog.Version { return s.Mapping.Version }

// indexKey is the key in the order of its index.
func (s *Source) indexKey() []catalog.Column { return s.version().Shape.Named(s.version().Shape.Key) }

// topicKey is the key in the topic's order.
func (s *Source) topicKey() (columns []catalog.Column) {
	for _, i := range s.Mapping.Key {
		columns = append(columns, s.Mapping.Target.Columns()[i])
	}
	return columns
}

// positions finds columns in the target's rows.
func (s *Source) positions(columns []catalog.Column) (positions []int) {
	for _, c := range columns {
		positions = append(positions, s.Mapping.Target.Schema().IndexOf(c.Name))
	}
	return positions
}

func (s *Source) selectColumns(columns []catalog.Column) *postgres.Query {
	return postgres.Select(s.version().Table, s.Fingerprint.Partitioned, columns)
}

const lockTimeoutMillis = 1000

// ErrChanged ends a job whose table is no longer as it was when the job began.
var ErrChanged = errors.New("the table has changed")

// view is a consistent read of a table that cannot be altered meanwhile.
type view struct {
	pgx.Tx
	snapshot postgres.Snapshot
	table    *catalog.Table
	// fresh says that table was read in this view.
	fresh bool
}

// read calls work with a view, if the table still has the job's shape.
func (s *Source) read(ctx context.Context, work func(view) error) error {
	return s.DB.Consistently(ctx, func(tx pgx.Tx) (err error) {
		v := view{Tx: tx}
		// Not everything that can be polled can be locked, and no stream races with it.
		if s.Poll == nil {
			if err := postgres.Lock(ctx, tx, lockTimeoutMillis, s.version().Table); err != nil {
				return err
			}
		}
		if v.snapshot, err = postgres.TakeSnapshot(ctx, tx); err != nil {
			return err
		}
		if err := s.inspect(ctx, &v); err != nil {
			return err
		}
		return work(v)
	})
}

// inspect describes the table afresh only if its own catalog rows have changed
// since the job's last read. Changes to partitions and types are the watcher's to find.
func (s *Source) inspect(ctx context.Context, v *view) error {
	stamp, err := live.Stamp(ctx, v, s.version().Shape.OID)
	if err != nil {
		return err
	}
	if v.fresh = s.seen == nil || stamp != s.stamp; v.fresh {
		if s.seen, err = s.DB.Table(ctx, v, s.version().Shape.OID); err != nil {
			return err
		}
	}
	v.table, s.stamp = s.seen, stamp
	if v.table == nil || v.table.Name != s.version().Table || !v.table.Shape.SameColumns(&s.Fingerprint.Shape) {
		return ErrChanged
	}
	return nil
}

// step writes a step's watermark in a view's transaction.
func (s *Source) step(ctx context.Context, v view, job Job, apply func(*state.Table) Output) error {
	step := &Step{Job: job, Name: s.version().Table, Apply: apply}
	if v.fresh {
		step.Table = v.table
	}
	return s.Watermarks.Write(ctx, v.Tx, step)
}

// stepAlone writes a step's watermark in a transaction of its own.
func (s *Source) stepAlone(ctx context.Context, job Job, apply func(*state.Table) Output) error {
	return pgx.BeginFunc(ctx, s.DB, func(tx pgx.Tx) error { return s.step(ctx, view{Tx: tx}, job, apply) })
}

// awaitWriters waits for the transactions that are writing to the table now.
// Afterwards, every change streamed before the call is visible.
func (s *Source) awaitWriters(ctx context.Context) error {
	var waiting []uint32
	told := false
	for pause := time.Millisecond; ; pause = min(2*pause, time.Second) {
		writers, err := s.DB.Writers(ctx, s.Fingerprint.Relations())
		if err != nil {
			return err
		}
		now := slices.Concat(slices.Collect(maps.Values(writers))...)
		if waiting == nil {
			waiting = now
		}
		if waiting = slices.DeleteFunc(waiting, func(xid uint32) bool { return !slices.Contains(now, xid) }); len(waiting) == 0 {
			return nil
		}
		if pause == time.Second && !told {
			slog.Info("a read waits for open transactions that write to the table", "table", s.version().Table, "transactions", waiting)
			told = true
		}
		if _, err := receive(ctx, time.After(pause)); err != nil {
			return err
		}
	}
}

func receive[T any](ctx context.Context, from <-chan T) (value T, err error) {
	select {
	case value = <-from:
		return value, nil
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

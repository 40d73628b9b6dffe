package backfill

import (
	"context"

	"golang.org/x/time/rate"

	"pgcdc/catalog"
	"pgcdc/emit/avro"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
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

func receive[T any](ctx context.Context, from <-chan T) (value T, err error) {
	select {
	case value = <-from:
		return value, nil
	case <-ctx.Done():
		return value, ctx.Err()
	}
}

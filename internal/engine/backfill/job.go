package backfill

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/keyindex"
	"pgcdc/record"
)

// job is some reading of one table.
type job interface {
	// Run reads, on a goroutine of its own, until it has written its last step.
	Run(ctx context.Context) error
	// Observe is called by the loop with the changes that it publishes while the
	// job runs. It answers false if the job has lost track, and must start again.
	Observe(changes []record.Change) bool
}

// tools are what all jobs share. Any goroutine may use them.
type tools struct {
	db         *postgres.DB
	kafka      *kafka.Client
	watermarks *postgres.Watermarks[*Step]
	indexes    *keyindex.Store
	// sharing is as in [Scheduler.Share].
	sharing atomic.Bool
}

// Version is the version of a table that jobs read.
type Version struct {
	Mapping     *mapping.Mapping
	Route       *emit.Route
	Fingerprint *catalog.Fingerprint
	// OnTopic is the versions on its topic, of which it is the last.
	OnTopic catalog.History
}

// source is all that one job knows of its table.
type source struct {
	*tools
	Version
	// poll is set for a source that has no WAL.
	poll *config.Poll
	// limiter limits the rows read each second.
	limiter *rate.Limiter
	// published is closed once all that the loop published before the job began
	// has been committed.
	published <-chan struct{}
	// patience is how long it waits for open transactions, unless they are among slowWriters.
	patience    time.Duration
	slowWriters []uint32

	// The table as the job last read it, on its own goroutine.
	seen  *catalog.Table
	stamp string
	// opening is the least time that it has taken to begin a read.
	opening time.Duration
}

func (s *source) version() *catalog.Version { return s.Mapping.Version }

// indexKey is the key in the order of its index.
func (s *source) indexKey() []catalog.Column { return s.version().Shape.Named(s.version().Shape.Key) }

// topicKey is the key in the topic's order.
func (s *source) topicKey() (columns []catalog.Column) {
	for _, i := range s.Mapping.Key {
		columns = append(columns, s.Mapping.Target.Columns()[i])
	}
	return columns
}

// positions finds columns in the target's rows.
func (s *source) positions(columns []catalog.Column) (positions []int) {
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

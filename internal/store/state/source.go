package state

import (
	"context"
	"fmt"

	"pgcdc/record"
	"pgcdc/record/fault"
	"pgcdc/slot"
)

// Source identifies what a pipeline reads and where its schemas are.
type Source struct {
	System   string `json:"system"`
	Database string `json:"database"`
	Timeline int32  `json:"timeline"`
	// Registry is the registry's URL without credentials, or empty for the built-in one.
	Registry string `json:"registry"`
	// Starting says that the slot is about to be made, so that its absence is no gap.
	Starting bool `json:"starting,omitempty"`
	// Since is where the present slot began: the topics have every change from there on.
	Since record.LSN `json:"since"`
}

// Require fails unless db is the database that the pipeline reads, or a clone of it.
func (s Source) Require(ctx context.Context, db slot.DB) error {
	var system int64
	var database string
	if err := db.QueryRow(ctx, `SELECT system_identifier, current_database() FROM pg_control_system()`).Scan(&system, &database); err != nil {
		return fmt.Errorf("identify the database: %w", err)
	}
	return s.Match(fmt.Sprint(uint64(system)), database)
}

// Match is Require for a caller that knows the server's system identifier.
func (s Source) Match(system, database string) error {
	if system != s.System || database != s.Database {
		cause := fmt.Errorf("the topics come from database %q of server %s, and this is database %q of server %s", s.Database, s.System, database, system)
		return fault.Advise(cause, "correct the setting postgres or name")
	}
	return nil
}

// Package table is a table's life in the running pipeline: its phase, its versions,
// and the rows that wait to be published. All of it is for the loop's goroutine.
//
// A [Table] keeps three rules by itself, so that its callers need not:
//
//   - It keeps order. Complete rows are published as they are decoded while its lane is empty.
//     All else goes through the lane: a new version, a backfill's step, a TRUNCATE, a row
//     that lacks a large value, and every row after any of those.
//   - It marks. Whatever changes its state is saved with the next commit, and shown to
//     the catalog watcher.
//   - It invalidates. Whenever rows are passed over or may have changed with no event,
//     it drops its fingerprint or schedules a backfill, and drops its cached values.
//
// An outbox publishes events instead of rows; see outbox.go.
//
// What a migration calls for is decided by package migration, and how a backfill is
// read by package backfill. A [Set] holds the tables, and does what involves several.
package table

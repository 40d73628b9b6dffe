// Package toast makes rows complete. Postgres leaves a large value out of an update
// that did not change it, and without REPLICA IDENTITY FULL nothing in the WAL has it.
//
// Such a value is taken from a cache of values lately published, which is exact,
// or else read from the table. A value read from a row that may have changed
// since is marked as reread. If the row is gone, the cell stays unsent, and the
// change that removed the row deals with its key.
package toast

// Package toast makes rows complete. Postgres leaves a large value out of an update that did
// not change it, and without REPLICA IDENTITY FULL nothing in the WAL has it.
//
// # Why a value is the one that its row had
//
// It comes from the first of three places that is exact.
//
//  1. A cache of lately published rows. It is emptied whenever a relation is described anew,
//     as Postgres does after any rewrite.
//  2. The row's own partition, if the row there is the version that the change wrote. It must
//     be of the change's transaction, and either of its first command or the last that it wrote.
//  3. The last record of the row's old key, found through the key index. The change left the
//     value alone, so it is exact if that record is the row's previous state.
//
// A record is not that while a backfill may have large values to correct, unless it is younger
// than the backfill; while its key is queued to be read again; or after a dead letter. Nor is it
// after a migration that the watcher has yet to report. So before the first lookup for each
// description of a relation, the live catalog is held against the table's fingerprint.
//
// # If none is
//
// The change is withheld, and its key is queued to be read again. Only a row that settings have
// kept off the topic goes out with a mark instead, since no backfill is coming for it.
package toast

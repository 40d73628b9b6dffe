// Package engine is pgcdc run: the recovery that starts a session, and the loop that hands
// each event to its owner. docs/architecture.md names the owners.
//
// # Why each change is published once
//
// One goroutine owns the order of events and all state. It adds records and the
// state that describes them to one Kafka transaction, so after any crash the
// state says exactly what the topics hold. Postgres is acknowledged only what
// Kafka has committed, so it can always send the rest again. A position is the
// same on every read of the WAL, so what comes twice is recognised and skipped.
//
// No commit is retried in place. Its error ends the session, and the next one
// recovers from the state alone, as a first start does:
//
//  1. Read the state, and check that this is its server.
//  2. Hold the slot. Postgres gives it to one process, and only that one may fence.
//  3. Fence earlier producers, which ends their last transaction, and read the
//     state again.
//  4. Check that the slot has not moved past the state. If it has, there is a gap.
//  5. Resume, and prove that the server's history is the one that was published.
//
// A restored server uses LSNs again, so positions alone prove nothing. The checkpoint
// has the last transaction that the stream showed. Unless the slot is confirmed past
// it, which only a server that has it can be, the stream must show it again with the
// same xid and time. It must then show no other before the checkpoint's position.
// Anything else is a gap. Until then nothing is acknowledged and that transaction
// stays in the checkpoint, so the next session would make the same proof.
//
// # Why each row has the shape of its position
//
// A table's version changes only at a position in the stream: at a row whose
// Relation message differs, or at a watermark written under the table's lock.
// Both come through the table's lane, so its earlier rows are all published by then.
//
// The loop does no query, sleep or read of a topic. A table that needs one waits in its lane
// while other tables go on. The checkpoint then lists the table as lagging, and the
// acknowledgement stays at the lane's first entry. So it does for rows whose table is not
// known yet. Package lane has the rules.
//
// # Why no missed change stays missed
//
// Whenever rows of a table cannot be published, or changed with no event, its
// fingerprint is dropped or a backfill is scheduled, in the same transaction as
// the position that passes them. Package backfill does the rest.
package engine

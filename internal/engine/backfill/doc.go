// Package backfill makes a topic equal its table by reading the table beside
// the running stream. It serves snapshots, repairs and polls.
//
// The [Scheduler] owns the workers, and each table's [Queue] its jobs and retries. A
// job reads on its own goroutine and never publishes or changes the state. It hands
// each result to the loop as a [Step], through a watermark written inside the
// transaction that did the reading. When the stream reaches that watermark,
// [Queue.Apply] notes the progress, which is committed together with the rows.
//
// # Why no stale row is published
//
// Every transaction that a read saw committed before the read's watermark. So a
// row that was read is current at the watermark unless a transaction that the
// read did not see has changed it. Having come earlier in the stream does not
// make a transaction seen: a commit is streamed before it becomes visible.
//
// A job therefore remembers the keys that the stream changes, with their
// transaction, until a read has seen that transaction, and drops those keys from
// reads that did not. Their streamed records are complete and newer, so nothing is
// lost. For changes from before the job began, it first waits until the
// transactions that were writing to the table have ended.
//
// The read takes a lock just after its snapshot, and holds it until its watermark
// commits. A migration that got in before the lock has committed by the time that
// it is granted, so a second look at the catalog finds it, and the read is given up.
// The table's shape is therefore the same from the snapshot to the watermark, and
// the step carries it. The lock is the root's: a partition can be truncated at any
// time, and the stream carries that.
//
// # Why a sweep deletes exactly the stale keys
//
// A backfill starts by noting where the topic ends: its start offsets. Once it has
// read every row, each row of the table has a record past those, read or streamed. A
// key whose last record is before them is therefore not in the table. If only some
// partitions were read that does not follow, and each such key is looked up instead.
// The stream may bring a key back after the sweep has read the topic, so the
// loop vetoes the keys that it has published since the sweep began.
package backfill

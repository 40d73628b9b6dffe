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
// time, and the stream carries that. Its new file, like that of any rewrite, is read from the start.
//
// # Why a comparison sends only what differs
//
// A row is sent unless the key index has its digest, or the stream has changed its key since
// the index last caught up. That record is complete and no older than the row. So the job
// remembers a key until a read has seen its transaction and the index has its record.
//
// # Why a sweep deletes exactly the keys that are gone
//
// A backfill starts by noting where the topic ends: its start offsets. It then reads
// every page that the table has. It meets each row there, unless an update has moved the
// row, and then the stream has published that before the last chunk's watermark. So each
// row of the table has been marked as met, or has a record past the start offsets. A key
// with neither is not in the table. The stream may bring such a key back after the index
// has caught up, so the loop vetoes the keys that it has published since the sweep began.
package backfill

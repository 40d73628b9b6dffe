// Package kafka is a transactional producer, a committed reader and the little
// administration they need, built on kafka-go's protocol messages.
//
// Exactly-once delivery rests on three rules:
//
//   - A request that writes is never sent twice. After a timeout the first copy
//     may still arrive, and could then land in a later transaction.
//   - A [Producer] that has seen any error is dead. A new one raises the epoch,
//     which makes the brokers refuse whatever is still on its way, and commits
//     or aborts the open transaction.
//   - Only the log says which. [Client.Read] up to the end that
//     [Client.Offsets] reports after [Client.NewProducer] sees every earlier
//     commit.
//
// Requests that only read are retried for a bounded time while leaders and
// coordinators move. When no broker answers at all, calls fail without waiting.
//
// kafka-go's Writer cannot be used, because it writes no producer id, epoch or
// sequence into a batch, and so cannot write in a transaction. Its record sets also
// allocate as they are written and read. So record batches are handled here, and
// BenchmarkRecordBatch runs both beside kafka-go's. Compression and the choice of
// a partition are the libraries'.
//
// The package keeps its own connections rather than kafka-go's Transport, which
// routes by a cache of the whole cluster's metadata that cannot be refreshed on
// demand, looks up the coordinator before every transactional request, and
// ignores the lifetime of a SASL session.
package kafka

// Package decode turns pgoutput messages and Postgres's text values into
// batches. It does no I/O, and allocates nothing for a row.
//
// It speaks version 1 of the protocol, in which a transaction is sent in one piece
// and only once it has committed. Values must be printed under [Settings].
//
// pglogrepl parses the Relation, Type, Origin, Truncate and logical messages. Rows,
// Begin and Commit are parsed here, because they come with every change or
// transaction, and pglogrepl allocates for each message and twice for each value.
// BenchmarkDecode and BenchmarkBeginAndCommit run both, and the tests check that
// they agree.
package decode

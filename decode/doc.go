// Package decode turns pgoutput messages and Postgres's text values into
// batches. It does no I/O, and allocates nothing for a row.
//
// It speaks version 1 of the protocol, in which a transaction is sent whole and
// only once it has committed. Values must be printed under [Settings].
package decode

// Package record is the data model that every part of pgcdc shares: typed
// schemas, positional rows, and batches of row changes with their positions.
//
// Streamed, backfilled, polled and spilled rows all become a [Batch], so that one
// path validates, encodes and publishes them.
package record

// Package keyindex knows what a topic holds: for each key, the offset of its last record
// and a digest of that record's row. It tells a comparison which rows differ and which
// keys are gone, and finds a key's last record.
//
// # Why a cache cannot make a record wrong
//
// An index is built from committed records alone, and each write also notes the offset
// that it reaches. So whatever survives a crash is true of some earlier time, and is caught
// up from there. An index is filed under the topic's id and all else that its digests depend
// on, and starts again if the topic may have dropped tombstones that it has not read.
//
// A comparison marks the keys that it meets, and a lost mark would delete a live key. So each
// write of marks leaves a receipt, the pipeline's state keeps the last one, and marks count
// only in a store that has that receipt and every one before it.
//
// Pebble has a checksum on every block. A store that fails in any way is deleted.
package keyindex

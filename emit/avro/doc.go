// Package avro writes and reads pgcdc's records: Debezium's envelope, or the
// bare row, in Avro with Confluent's framing.
//
// Values are appended and parsed in place, since a generic codec costs many
// times more. The tests hold both directions against one.
package avro

// Package avro writes and reads pgcdc's records: Debezium's envelope, or the
// bare row, in Avro with Confluent's framing.
//
// goavro checks every schema, but values are encoded and decoded here. goavro takes
// and returns a map for each record and each nullable value, so it allocates for
// every field, where encoding here allocates nothing. Decoding fills the cells
// of a row directly, which matters to callers that read back an entire topic.
// BenchmarkCodec runs both directions beside goavro, and the tests check that they
// agree byte for byte.
package avro

// Package catalog describes Postgres tables over time: their types, their
// versions keyed by position, and what a change between two means for a topic.
//
// It does no I/O. Package live reads what it describes from a server.
package catalog

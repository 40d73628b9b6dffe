// Package interop holds pgcdc against real consumers: the programs and settings
// in examples/, and Debezium itself. Its slow tests have the build tag interop.
//
// Whatever a consumer ends up with is turned into text that Postgres can read,
// and Postgres judges whether that is the table.
package interop

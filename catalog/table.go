package catalog

import (
	"slices"

	"pgcdc/record"
)

// Table is what the live catalog says of a table, view or foreign table.
type Table struct {
	Name record.Table
	Fingerprint
	// Rows is the planner's estimate.
	Rows int64
	// View says that reading it runs a query, which may call the user's functions.
	View bool
	// Extension says that it is part of an extension.
	Extension bool
	// Hypertable says that TimescaleDB keeps its rows in other tables.
	Hypertable bool
	// Children are the tables that name it in INHERITS. Their rows are not its own.
	Children []Child
	// Original says that some column's catalog row is as old as the table, which therefore
	// has never been detached from another.
	Original bool
	// RefusesWrites says that its UPDATEs and DELETEs fail whenever it is published.
	RefusesWrites bool
	// Access is what the role that looked may read of it.
	Access Access
	// Problems are the reasons why the table cannot be captured as it is. They do
	// not cover Access, since not every column has to be read.
	Problems []Problem
}

// Child is a table that inherits from another, and is no partition.
type Child struct {
	Name    record.Table
	Foreign bool
}

// Access is a role's right to read a table.
type Access struct {
	// Role and Table are quoted for use in a statement.
	Role, Table string
	// Denied are the columns that the role may not read.
	Denied []string
	// None says that it may read no column, not even one that the stream lacks.
	None bool
	// ComesWithOwner says that the role is advised to join the owner's, which brings these rights too.
	ComesWithOwner bool
}

// Has reports whether the table has a problem of that kind.
func (t *Table) Has(kind ProblemKind) bool {
	return slices.ContainsFunc(t.Problems, func(p Problem) bool { return p.Kind == kind })
}

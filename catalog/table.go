package catalog

import "pgcdc/record"

// Table is what the live catalog says of a table, view or foreign table.
type Table struct {
	Name record.Table
	Fingerprint
	// Rows is the planner's estimate.
	Rows int64
	// Toasted says that some value is stored out of line.
	Toasted bool
	// Problems are the reasons why the table cannot be captured as it is.
	Problems []Problem
}

// Problem is a reason why a table cannot be captured, and what mends it.
type Problem struct {
	Kind  ProblemKind `json:"kind"`
	Cause string      `json:"cause"`
	Fix   string      `json:"fix"`
}

func (p Problem) Error() string { return p.Cause + "\n  fix: " + p.Fix }

// ProblemKind says what a [Problem] prevents.
type ProblemKind string

// The kinds of problem.
const (
	// Unsafe tables must not be published: their writes would fail, or be missed.
	Unsafe ProblemKind = "unsafe"
	// Unpublished tables are ones that this role cannot add to the publication.
	Unpublished ProblemKind = "unpublished"
	// Unreadable tables can be streamed, but not copied.
	Unreadable ProblemKind = "unreadable"
	// Misconfigured tables have settings that do not fit them.
	Misconfigured ProblemKind = "misconfigured"
)

// Has reports whether the table has a problem of that kind.
func (t *Table) Has(kind ProblemKind) bool {
	for _, p := range t.Problems {
		if p.Kind == kind {
			return true
		}
	}
	return false
}

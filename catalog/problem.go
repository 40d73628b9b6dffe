package catalog

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"pgcdc/record"
	"pgcdc/record/fault"
)

// Problem is a reason why a table cannot be captured, and what fixes it.
type Problem struct {
	Kind  ProblemKind `json:"kind"`
	Cause string      `json:"cause"`
	Fix   string      `json:"fix"`
	// Handover is set if the role lacks only the table's ownership. It is the
	// statement that gets past that, and the cause and the fix follow from it.
	Handover string `json:"handover,omitempty"`
}

func (p Problem) Error() string { return p.Unwrap().Error() }

// Unwrap gives the problem as a [fault.Error].
func (p Problem) Unwrap() error { return fault.Advise(errors.New(p.Cause), p.Fix) }

// ProblemKind says what a [Problem] prevents.
type ProblemKind string

// The kinds of problem.
const (
	// Unsafe tables must not be published: their writes would fail, or be missed.
	Unsafe ProblemKind = "unsafe"
	// Unpublished tables are ones that this role cannot add to the publication.
	Unpublished ProblemKind = "unpublished"
	// Unreadable tables can be streamed, but not backfilled.
	Unreadable ProblemKind = "unreadable"
	// Misconfigured tables have settings that do not fit them.
	Misconfigured ProblemKind = "misconfigured"
	// Inherited tables have children whose rows would be on no topic.
	Inherited ProblemKind = "inherited"
	// WritesFail tables are unsafe, and a lock prevents their removal from the publication.
	WritesFail ProblemKind = "writes"
	// Generated is only a warning: the stream does not carry one of the table's columns.
	Generated ProblemKind = "generated"
)

// Unowned gathers the tables that only their owners can publish, since a role
// that owns nothing should be told so once.
type Unowned struct {
	Tables     []record.Table
	statements []string
}

// Take adds a table and reports true, if its problem is that the role does not own it.
func (u *Unowned) Take(table record.Table, p Problem) bool {
	if p.Handover == "" {
		return false
	}
	u.Tables = append(u.Tables, table)
	if !slices.Contains(u.statements, p.Handover) {
		u.statements = append(u.statements, p.Handover)
	}
	return true
}

// AltersPublication reports whether the fix needs the publication to exist.
func (u *Unowned) AltersPublication() bool {
	return slices.ContainsFunc(u.statements, func(s string) bool { return strings.HasPrefix(s, "ALTER PUBLICATION") })
}

// Problem merges the tables' problems into one. There must be at least one.
func (u *Unowned) Problem() Problem {
	statements, whose := strings.Join(u.statements, " "), "its owner"
	if len(u.Tables) > 1 {
		whose = "their owner"
	}
	return Problem{
		Kind: Unpublished, Handover: statements,
		Cause: fmt.Sprintf("%s can be published only by %s", List(u.Tables), whose),
		Fix:   statements + "   (as an administrator; or keep a publication yourself, and name it in the setting publication)",
	}
}

// List names some tables in a sentence, and counts the rest.
func List(tables []record.Table) string {
	const most = 5
	var names []string
	for _, t := range tables[:min(len(tables), most)] {
		names = append(names, t.String())
	}
	if len(tables) > most {
		names = append(names, fmt.Sprint(len(tables)-most, " more"))
	}
	last := len(names) - 1
	if last == 0 {
		return "table " + names[0]
	}
	return "tables " + strings.Join(names[:last], ", ") + " and " + names[last]
}

package contract

import (
	"fmt"
	"strings"
)

// Kind classifies a problem.
type Kind string

// The kinds of problem.
const (
	Missing    Kind = "missing"     // a required field is absent and has no default
	Null       Kind = "null"        // a required field is null
	WrongType  Kind = "wrong-type"  // the value is of another type
	Inexact    Kind = "inexact"     // the declared type would change the number
	Undeclared Kind = "undeclared"  // a strict contract lacks the field
	BadDefault Kind = "bad-default" // the contract's own default does not fit its type
)

// Problem is one way in which one field breaks a contract.
type Problem struct {
	Field  string `json:"field"`
	Kind   Kind   `json:"kind"`
	Reason string `json:"reason"` // never quotes the value
}

func (p Problem) String() string { return fmt.Sprintf("field %q: %s", p.Field, p.Reason) }

// Error holds all the problems of one document or row.
type Error struct {
	Problems []Problem
}

func (e *Error) Error() string {
	texts := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		texts[i] = p.String()
	}
	return strings.Join(texts, "; ")
}

// A flaw is a problem that has no field yet. Nil is none.
type flaw struct {
	kind   Kind
	reason string
}

var (
	missing    = &flaw{Missing, "required, but absent"}
	null       = &flaw{Null, "required, but null"}
	undeclared = &flaw{Undeclared, "not declared in the strict contract"}
)

func wrongType(want Type, found string) *flaw {
	return &flaw{WrongType, fmt.Sprintf("expected %s, found %s", want, found)}
}

func inexact(want Type) *flaw {
	return &flaw{Inexact, fmt.Sprintf("%s cannot hold the value exactly", want)}
}

func (f *flaw) appendTo(problems []Problem, field string) []Problem {
	if f == nil {
		return problems
	}
	return append(problems, Problem{field, f.kind, f.reason})
}

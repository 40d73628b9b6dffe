package mapping

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/record"
)

// AccessProblems reports the needed columns that the role may not read. The fix grants
// only those columns. poll may be nil.
func (s Settings) AccessProblems(t *catalog.Table, h catalog.History, poll *config.Poll) []catalog.Problem {
	if len(t.Access.Denied) == 0 && !t.Access.None {
		return nil
	}
	// A misspelled name would have the fix grant the column that it was meant to hide.
	if p, ok := errors.AsType[catalog.Problem](s.CheckNames(t.Name, h, &t.Shape)); ok {
		return []catalog.Problem{p}
	}
	shape, inputs := h.Trace(t.Shape), s.inputs()
	if poll != nil {
		inputs = append(append(inputs, poll.Cursor), poll.Key...)
	}
	isInput := map[string]bool{}
	for _, name := range inputs {
		c, _ := Resolve(&shape, name)
		isInput[c.Name] = true
	}
	var names, quoted []string
	for _, c := range shape.Columns {
		if slices.Contains(t.Access.Denied, c.Name) && (isInput[c.Name] || s.Exposure(&shape, c) != LeftOut) {
			names, quoted = append(names, c.Name), append(quoted, record.Identifier(c.Name))
		}
	}
	cause, columns := "cannot be read by this role", " ("+strings.Join(quoted, ", ")+")"
	switch {
	case t.Access.None && !s.Withholds():
		columns = ""
	case len(names) == 0:
		return nil
	case !t.Access.None:
		cause = "has columns that this role cannot read: " + strings.Join(names, ", ")
	}
	return []catalog.Problem{{
		Kind: catalog.Unreadable, Cause: fmt.Sprintf("table %s %s", t.Name, cause),
		Fix: fmt.Sprintf("GRANT SELECT%s ON %s TO %s;", columns, t.Access.Table, t.Access.Role),
	}}
}

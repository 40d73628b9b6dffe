// Package choose finds the tables that a command's arguments mean.
package choose

import (
	"fmt"

	"pgcdc/internal/config"
	"pgcdc/internal/store/state"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// Published returns the published tables that a command's arguments name or
// match, and with no arguments all of them.
func Published(s *state.State, arguments ...string) ([]*state.Table, error) {
	var known []record.Table
	for _, t := range s.Sorted() {
		if len(t.History) > 0 {
			known = append(known, t.Name)
		}
	}
	chosen := map[record.Table]bool{}
	for _, argument := range arguments {
		names, err := pick(argument, known)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			chosen[name] = true
		}
	}
	var tables []*state.Table
	for _, name := range known {
		if chosen[name] || len(arguments) == 0 {
			tables = append(tables, s.Tables[name])
		}
	}
	return tables, nil
}

func pick(argument string, known []record.Table) (names []record.Table, err error) {
	pattern, err := config.ParsePattern(argument)
	if err != nil {
		return nil, err
	}
	if pattern.Explicit() {
		name, err := pattern.Pick(known)
		return []record.Table{name}, err
	}
	for _, name := range known {
		if pattern.Match(name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return nil, fault.Advise(fmt.Errorf("no published table matches %s", pattern), "see pgcdc status for the tables")
	}
	return names, nil
}

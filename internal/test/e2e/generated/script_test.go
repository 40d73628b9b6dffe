package generated_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// timing is what pgcdc is doing while a round's statements run.
type timing string

const (
	copying   timing = "copying"
	live      timing = "live"
	unseen    timing = "unseen"
	stopped   timing = "stopped"
	repairing timing = "repairing"
	killed    timing = "killed"
	uncached  timing = "uncached"
)

// schedule has the timing of each round.
var schedule = []timing{copying, live, live, live, unseen, stopped, repairing, live, killed, uncached, live}

// script is one case.
type script struct {
	name string
	// excluded is the column that the settings of table t leave out, if any.
	excluded string
	// style is empty, or one of the styles.
	style string
	setup []string
	steps []step
	// harmless says that no table may be read again after its first copy.
	harmless bool
}

// The styles publish JSON, and mask the column instead of leaving it out.
const (
	// byName does so for table t, and partitions it by its key's column.
	byName = "json"
	// byPattern does so for every table of the case.
	byPattern = "pattern"
)

// step is one statement. Neighbors with the same transaction number commit together.
type step struct {
	round, transaction int
	sql                string
}

// transactions groups the steps.
func (s script) transactions() (groups [][]step) {
	for i, st := range s.steps {
		if i == 0 || st.transaction != s.steps[i-1].transaction {
			groups = append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], st)
	}
	return groups
}

func (s script) uses(when timing) bool {
	return slices.ContainsFunc(s.steps, func(st step) bool { return schedule[st.round] == when })
}

// without is the script less the steps that drop chooses.
func (s script) without(drop func(index int, st step) bool) script {
	all := s.steps
	s.steps = nil
	for i, st := range all {
		if !drop(i, st) {
			s.steps = append(s.steps, st)
		}
	}
	return s
}

func (s script) String() string {
	lines := []string{"# " + s.name}
	if s.excluded != "" {
		lines = append(lines, "exclude: "+s.excluded)
	}
	if s.style != "" {
		lines = append(lines, "style: "+s.style)
	}
	for _, sql := range s.setup {
		lines = append(lines, "setup: "+sql)
	}
	last := 0
	for _, group := range s.transactions() {
		var statements []string
		for _, st := range group {
			statements = append(statements, st.sql)
		}
		line, round := strings.Join(statements, "; "), group[0].round
		if schedule[round] != live {
			line = string(schedule[round]) + ": " + line
		} else if round != last && schedule[last] == live {
			lines = append(lines, "poll")
		}
		lines, last = append(lines, line), round
	}
	want := "equal"
	if s.harmless {
		want = "none"
	}
	return strings.Join(append(lines, "----", want), "\n")
}

// parse reads what String prints. Each line goes in the earliest round that it can.
func parse(text string) (script, error) {
	input, want, _ := strings.Cut(text, "\n----\n")
	if want != "equal" && want != "none" {
		return script{}, errors.New("a case ends with a line of dashes, and then equal or none")
	}
	lines := strings.Split(input, "\n")
	s, round := script{name: strings.TrimPrefix(lines[0], "# "), harmless: want == "none"}, 0
	for i, line := range lines[1:] {
		label, rest, labelled := strings.Cut(line, ": ")
		if !labelled || strings.Contains(label, " ") {
			label, rest = string(live), line
		}
		switch {
		case line == "poll":
			round = min(round+1, len(schedule))
		case label == "exclude":
			s.excluded = rest
		case label == "style":
			s.style = rest
		case label == "setup":
			s.setup = append(s.setup, rest)
		default:
			ahead := slices.Index(schedule[round:], timing(label))
			if ahead < 0 {
				return s, fmt.Errorf("no round is left for %q: the order is %v", line, schedule)
			}
			round += ahead
			for sql := range strings.SplitSeq(rest, "; ") {
				s.steps = append(s.steps, step{round, i, sql})
			}
		}
	}
	return s, nil
}

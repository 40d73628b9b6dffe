package generated_test

import (
	"slices"
	"testing"
)

// shrink shortens failed cases, for as long as they fail in the same way. Each pass runs
// the candidates of them all side by side. A fault that depends on a race may stay long.
func shrink(t *testing.T, failed []outcome) []outcome {
	const maxPasses = 8
	shrinkers := make([]*shrinker, len(failed))
	for i, o := range failed {
		shrinkers[i] = &shrinker{best: o, candidates: byRounds(o.script)}
	}
	for range maxPasses {
		var scripts []script
		for _, s := range shrinkers {
			scripts = append(scripts, s.candidates...)
		}
		outcomes := runAll(t, scripts)
		for i, s := range shrinkers {
			n := len(s.candidates)
			s.learn(outcomes[:n])
			failed[i], outcomes = s.best, outcomes[n:]
		}
	}
	return failed
}

// shrinker takes turns. It finds the steps that can each go alone, and then drops as many together as it can.
type shrinker struct {
	best       outcome
	candidates []script
	// singly says that candidate i lacks only step i.
	singly bool
}

func (s *shrinker) learn(outcomes []outcome) {
	base := s.best.script
	var needless []int
	for i, o := range outcomes {
		if o.failsLike(s.best) {
			needless = append(needless, i)
			s.best = slices.MinFunc([]outcome{s.best, o}, shorterFirst)
		}
	}
	switch {
	case len(outcomes) == 0 || s.singly && len(needless) == 0:
		s.candidates = nil
	case s.singly && len(needless) > 1:
		s.candidates, s.singly = together(base, needless), false
	default:
		s.candidates, s.singly = bySteps(s.best.script), true
	}
}

// byRounds has each round alone, and all the rounds up to each.
func byRounds(s script) (candidates []script) {
	for round := range schedule {
		alone := s.without(func(_ int, st step) bool { return st.round != round })
		upTo := s.without(func(_ int, st step) bool { return st.round > round })
		if len(alone.steps) > 0 {
			candidates = append(candidates, alone)
			if len(upTo.steps) > len(alone.steps) {
				candidates = append(candidates, upTo)
			}
		}
	}
	return candidates
}

func bySteps(s script) (candidates []script) {
	for n := range s.steps {
		candidates = append(candidates, s.without(func(i int, _ step) bool { return i == n }))
	}
	return candidates
}

// together drops all the needless steps, and all but each one, since two may stand in for
// each other. It also drops the first few, in case more than one has to stay.
func together(s script, needless []int) []script {
	less := func(indexes []int) script {
		return s.without(func(i int, _ step) bool { return slices.Contains(indexes, i) })
	}
	candidates := []script{less(needless)}
	for n := range needless {
		candidates = append(candidates, less(slices.Delete(slices.Clone(needless), n, n+1)))
	}
	for n := len(needless) / 2; n > 1; n /= 2 {
		candidates = append(candidates, less(needless[:n]))
	}
	return candidates
}

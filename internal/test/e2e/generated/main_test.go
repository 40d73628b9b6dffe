// Package generated_test runs seeded migrations and writes through a pipeline, has the
// independent checker judge the topics, and shrinks a case that fails.
//
// Many cases share one pipeline, each in a schema of its own. They go through the rounds
// of one schedule together, so that each wait is paid once. testdata/generated/README.md
// describes the rounds, and the text of a case.
package generated_test

import (
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the seed of the first case; each further case has the next")
	caseCount = flag.Uint64("cases", 12, "how many cases to generate")
	batchSize = flag.Int("batch", 100, "how many cases share a pipeline")
	pipelines = flag.Int("pipelines", 2, "how many pipelines run at once, so that one works while another waits")
	toShrink  = flag.Int("shrink", 3, "how many of the failed cases to shrink")
	program   = flag.String("program", "", "the absolute path of another build of pgcdc to run")
	pasted    = flag.String("pasted", "../../../../testdata/generated/*.txt", "the files of cases to run as well")
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestGenerated(t *testing.T) {
	testbed.SkipIfShort(t)
	scripts := readPasted(t)
	for i := range *caseCount {
		scripts = append(scripts, generate(*firstSeed+i))
	}
	var failed []outcome
	steps, refused := 0, 0
	for _, o := range runAll(t, scripts) {
		steps, refused = steps+len(o.script.steps)+o.refused, refused+o.refused
		if o.fault != nil {
			t.Errorf("%s: %s", o.script.name, o.fault)
			failed = append(failed, o)
		}
	}
	t.Logf("%d of %d cases failed. Postgres refused %d of %d statements", len(failed), len(scripts), refused, steps)
	if refused > steps/5 {
		t.Error("too many statements were refused for the cases to mean much")
	}
	for _, o := range shrink(t, varied(failed, *toShrink)) {
		t.Logf("shrunk, with %s\n\n%s\n", o.fault, o.script)
	}
}

func TestPrintedCaseReadsBack(t *testing.T) {
	for seed := range uint64(200) {
		text := generate(seed).String()
		require.Equal(t, text, generate(seed).String())
		s, err := parse(text)
		require.NoError(t, err, text)
		require.Equal(t, text, s.String())
	}
}

func readPasted(t *testing.T) (scripts []script) {
	t.Helper()
	files, err := filepath.Glob(*pasted)
	require.NoError(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for block := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
			s, err := parse(block)
			require.NoError(t, err, "%s:\n%s", file, block)
			scripts = append(scripts, s)
		}
	}
	return scripts
}

// varied chooses up to n failures: the shortest of each kind, and then the next shortest.
func varied(failed []outcome, n int) []outcome {
	slices.SortStableFunc(failed, shorterFirst)
	var first, rest []outcome
	for _, o := range failed {
		if slices.ContainsFunc(first, o.failsLike) {
			rest = append(rest, o)
		} else {
			first = append(first, o)
		}
	}
	return append(first, rest...)[:min(n, len(failed))]
}

package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
)

// script is a case of a file in testdata. All cases share a pipeline, each in a
// schema of its own.
type script struct {
	name, schema string
	// sections has the lines of SQL by their label, or "" if they have none.
	sections map[string][]string
	want     []string
}

func readScripts(t *testing.T, folder string) (scripts []script) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join("..", "..", "..", "testdata", folder, "*.txt"))
	require.NoError(t, err)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		for block := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
			input, want, ok := strings.Cut(block, "\n----\n")
			require.True(t, ok, "%s: no line of dashes in:\n%s", file, block)
			lines := strings.Split(input, "\n")
			s := script{strings.TrimPrefix(lines[0], "# "), fmt.Sprintf("s%d", len(scripts)), map[string][]string{}, strings.Split(want, "\n")}
			for _, line := range lines[1:] {
				label, sql, labelled := strings.Cut(line, ": ")
				if !labelled || strings.Contains(label, " ") {
					label, sql = "", line
				}
				s.sections[label] = append(s.sections[label], sql)
			}
			scripts = append(scripts, s)
		}
	}
	require.NotEmpty(t, scripts)
	return scripts
}

// run runs a section, or the fallback if the case has none.
func (s script) run(r *rig.Rig, label string, fallback ...string) {
	r.T.Helper()
	lines, ok := s.sections[label]
	if !ok {
		lines = fallback
	}
	r.SQL("SET search_path = " + s.schema)
	for _, line := range lines {
		if strings.Contains(line, "$publication") { // which the application does not own
			r.Admin("SET search_path = " + s.schema + ";" + strings.ReplaceAll(line, "$publication", "pgcdc_"+r.Name))
		} else {
			r.SQL(strings.ReplaceAll(line, "partitioned", createPartitioned))
		}
	}
}

func (s script) setUp(r *rig.Rig) {
	r.SQL("CREATE SCHEMA " + s.schema)
	s.run(r, "setup", createT)
}

const createPartitioned = createT + ` PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (200);
	CREATE TABLE high PARTITION OF t FOR VALUES FROM (200) TO (300);
	CREATE TABLE rest PARTITION OF t FOR VALUES FROM (300) TO (10000)`

// subtest lends the rig to a subtest, so that a failure names its case.
func subtest(t *testing.T, r *rig.Rig, name string, test func(*testing.T)) {
	t.Helper()
	r.Conn()
	t.Run(name, func(sub *testing.T) {
		r.T = sub
		defer func() { r.T = t }()
		test(sub)
	})
}

// timings are the ways to run writes: while pgcdc streams, or behind its back.
var timings = map[string]func(r *rig.Rig, write func()){
	"streaming": func(_ *rig.Rig, write func()) { write() },
	"backlog": func(r *rig.Rig, write func()) {
		r.Stop()
		write()
		r.Start()
	},
}

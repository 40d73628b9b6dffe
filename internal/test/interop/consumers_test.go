//go:build interop

package interop

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed/audit"
)

// published is a source whose changes are all in its topics.
func published(t *testing.T) *source {
	s := newSource(t).withPagila()
	s.Start().Sync()
	s.change(func() { s.Sync() })
	return s
}

func TestPython(t *testing.T) {
	s := published(t)
	s.judge(consumer{heading: "Python", rows: func(table string) []audit.Row { return Python(s.Rig, s.topic(table)) }})
}

func TestGo(t *testing.T) {
	program := filepath.Join(t.TempDir(), "table")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", program, root+"examples/go").CombinedOutput()
	require.NoError(t, err, "%s", output)
	s := published(t)
	s.judge(consumer{heading: "Go", rows: func(table string) []audit.Row { return runExample(s.Rig, s.topic(table), program) }})
}

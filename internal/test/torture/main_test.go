//go:build torture

package torture

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
)

// roundTrip is that from pgcdc to Postgres and to each broker.
const roundTrip = 2 * time.Millisecond

var (
	seeds    = flag.String("seeds", "1", "seeds to run, such as 7, 1-20 or 3,9")
	duration = flag.Duration("duration", 30*time.Second, "how long the writers of one seed, or of the soak, go on")
)

func TestMain(m *testing.M) { rig.MainInProduction(m) }

// build makes a binary for one test alone, so that a planted fault reaches no other.
func build(t testing.TB, flags ...string) string { return buildProgram(t, "./cmd/pgcdc", flags...) }

func buildProgram(t testing.TB, folder string, flags ...string) string {
	path := filepath.Join(t.TempDir(), filepath.Base(folder))
	cmd := exec.Command("go", append(append([]string{"build", "-buildvcs=false", "-o", path}, flags...), folder)...)
	cmd.Dir, cmd.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
}

//go:build torture

package torture

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// overlay returns the flag that has go build see the edits.
func overlay(t *testing.T, edits []edit) string {
	replace := map[string]string{}
	for path, source := range plant(t, edits) {
		replace[path] = filepath.Join(t.TempDir(), filepath.Base(path))
		require.NoError(t, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "overlay.json")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	return "-overlay=" + path
}

func TestPlantedInDelivery(t *testing.T) {
	const attempts = 8
	servers := startCluster(t)
	const cut, kill = "Kafka link cut", "pgcdc killed"
	for _, planted := range []struct {
		name, symptom, fault string
		edits                []edit
	}{
		{"acknowledging before the commit", lost, cut, acknowledgeEarly},
		{"sending again after an uncertain error", duplicated, cut, resendAfterError},
		{"retrying EndTxn", duplicated, cut, retryEndTxn},
		{"taking the table's later value", corrupt, kill, laterValue},
	} {
		chosen := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.name != planted.fault })
		t.Run(planted.name, func(t *testing.T) {
			binary := build(t, overlay(t, planted.edits))
			for seed := range uint64(attempts) {
				v := servers.newTrial(t, binary, seed+1).run(chosen, 12*time.Second)
				if t.Log(v); v.broken[planted.symptom] > 0 {
					return
				}
			}
			t.Fatalf("nothing was counted as %s in %d seeds", planted.symptom, attempts)
		})
	}
}

func TestPlantedInCopies(t *testing.T) {
	for name, edits := range map[string][]edit{"no visibility rule": noVisibilityRule, "two watermarks alone": twoWatermarks} {
		t.Run(name, func(t *testing.T) {
			cmd := exec.Command("go", "test", "-count=1", "-run", "^TestCopyUnderWrites$", "./internal/test/e2e")
			cmd.Dir, cmd.Env = root, append(os.Environ(), "GOFLAGS="+os.Getenv("GOFLAGS")+" "+overlay(t, edits))
			output, err := cmd.CombinedOutput()
			require.Error(t, err, "TestCopyUnderWrites passed")
			require.Regexp(t, `went back to an older value|public\.(t|log): \d+ differences`, string(output), "it failed for another reason")
		})
	}
}

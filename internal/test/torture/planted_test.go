//go:build torture

package torture

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// edit replaces the one place where a file has some text.
type edit struct{ file, old, planted string }

var (
	// pgcdc would notice the gap that this leaves, so that check goes too.
	acknowledgeEarly = []edit{
		{"internal/engine/commit.go", "s.emitter.Begin(s.ctx)", "s.stream.Acknowledge(c.sending.Resume().Commit); s.emitter.Begin(s.ctx)"},
		{"internal/engine/gap.go", "info.Confirmed > resume {", "false {"},
	}
	resendAfterError = []edit{{"emit/kafka/producer.go", "p.err = p.commit(ctx, t)", `
		for p.err = p.commit(ctx, t); p.err != nil && ctx.Err() == nil; {
			if fresh, err := p.client.NewProducer(ctx, p.transactionalID); err == nil {
				*p = *fresh
				p.err = p.commit(ctx, t)
			}
		}`}}
	// Of an EndTxn that is retried, one copy can arrive during the next transaction.
	retryEndTxn = []edit{{"emit/kafka/producer.go", "if err := p.deliverAll(ctx, t); err != nil {", `
		if late := (&endtxn.Request{TransactionalID: p.transactionalID, ProducerID: p.producerID, ProducerEpoch: p.producerEpoch, Committed: true}); len(p.sequences) > 0 && t.Size()%4 == 0 {
			go call[*endtxn.Response](ctx, p.client, p.coordinator, late)
		}
		if err := p.deliverAll(ctx, t); err != nil {`}}
	noVisibilityRule = []edit{{"internal/engine/backfill/recent.go", "if len(r.changed) == 0 {", "if true {"}}
	// This drops only the keys that were streamed between a chunk's two watermarks.
	twoWatermarks = []edit{
		{"internal/engine/backfill/view.go", "func (s *Source) awaitWriters(ctx context.Context) error {", `
			func (s *Source) awaitWriters(context.Context) error { return nil }
			func (s *Source) unused(ctx context.Context) error {`},
		{"internal/engine/backfill/range.go", "err = j.read(ctx, func(v view) (err error) {", `
			_ = j.stepAlone(ctx, j, func(*state.Table) Output { clear(j.changed); return Output{} })
			err = j.read(ctx, func(v view) (err error) {`},
	}
)

// overlay returns the flag that has go build see the edits.
func overlay(t *testing.T, edits []edit) string {
	folder, replace := t.TempDir(), map[string]string{}
	for _, e := range edits {
		path, err := filepath.Abs(filepath.Join(root, e.file))
		require.NoError(t, err)
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		require.Equal(t, 1, strings.Count(string(source), e.old), "%s has changed, so the fault must be planted anew at: %s", e.file, e.old)
		replace[path] = filepath.Join(folder, filepath.Base(path))
		require.NoError(t, os.WriteFile(replace[path], []byte(strings.Replace(string(source), e.old, e.planted, 1)), 0o600))
	}
	text, err := json.Marshal(map[string]any{"Replace": replace})
	require.NoError(t, err)
	path := filepath.Join(folder, "overlay.json")
	require.NoError(t, os.WriteFile(path, text, 0o600))
	return "-overlay=" + path
}

func TestPlantedInDelivery(t *testing.T) {
	const attempts = 5
	servers := startCluster(t)
	cuts := slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return f.name != "Kafka link cut" })
	for _, planted := range []struct {
		name, symptom string
		edits         []edit
	}{
		{"acknowledging before the commit", lost, acknowledgeEarly},
		{"sending again after an uncertain error", duplicated, resendAfterError},
		{"retrying EndTxn", duplicated, retryEndTxn},
	} {
		t.Run(planted.name, func(t *testing.T) {
			binary := build(t, overlay(t, planted.edits))
			for seed := range uint64(attempts) {
				v := servers.newTrial(t, binary, seed+1).run(cuts, 20*time.Second)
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

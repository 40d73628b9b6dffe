package torture

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const root = "../../.."

// edit replaces the one place where the module's code has some text. It names no
// file, so that it survives a move.
type edit struct{ old, planted string }

var (
	// pgcdc would notice the gap that this leaves, so that check goes too.
	acknowledgeEarly = []edit{
		{"err := l.writer.CommitIfDue(time.Now(), moreComing)", `
			err := l.writer.CommitIfDue(time.Now(), moreComing)
			l.stream.Acknowledge(l.writer.State().Checkpoint.Resume().Commit)`},
		{"m.stream.Acknowledge(committed)", ""},
		{"info.Confirmed > resume {", "false {"},
	}
	resendAfterError = []edit{{"p.err = p.commit(ctx, t)", `
		for p.err = p.commit(ctx, t); p.err != nil && ctx.Err() == nil; {
			if fresh, err := p.client.NewProducer(ctx, p.transactionalID); err == nil {
				*p = *fresh
				p.err = p.commit(ctx, t)
			}
		}`}}
	// Of an EndTxn that is retried, one copy can arrive during the next transaction. Here
	// it does so just before the last batch, which is the state's.
	retryEndTxn = []edit{{"if err := p.deliverAll(ctx, t); err != nil {", `
		if last := len(t.batches) - 1; len(p.sequences) > 0 && last > 0 && t.Size()%16 == 0 {
			early, late := *t, *t
			early.batches, late.batches = t.batches[:last], t.batches[last:]
			_, _, t = p.deliverAll(ctx, &early), p.end(ctx, true), &late
		}
		if err := p.deliverAll(ctx, t); err != nil {`}}
	// This takes whatever version of a row the table has.
	laterValue = []edit{
		{"q.WrittenBy(slices.Compact(writers))", "_ = writers"},
		{"if row == nil || row.xmin != w.XID {", "if row != nil {\nreturn true\n} else {"},
	}
	noVisibilityRule = []edit{{"if len(r.changed) == 0 {", "if true {"}}
	// This drops only the keys that were streamed between a chunk's two watermarks.
	twoWatermarks = []edit{
		{"func (s *source) awaitWriters(ctx context.Context) error {", `
			func (s *source) awaitWriters(context.Context) error { return nil }
			func (s *source) unused(ctx context.Context) error {`},
		{"err = comparison.catchUp(ctx, ch)", `
			err = comparison.catchUp(ctx, ch)
			_ = j.stepAlone(ctx, j, lowWatermark{j.recent})`},
		{"func (planned) isResult()", `
			type lowWatermark struct{ *recent }
			func (lowWatermark) isResult() {}
			func (planned) isResult()`},
		{"case keylessBegun:", `
			case lowWatermark:
				clear(r.changed)
			case keylessBegun:`},
	}
)

// TestEveryFaultFindsItsPlace needs no build tag, so that a change to the code
// shows at once that a fault must be planted anew.
func TestEveryFaultFindsItsPlace(t *testing.T) {
	for name, edits := range map[string][]edit{
		"acknowledgeEarly": acknowledgeEarly,
		"resendAfterError": resendAfterError,
		"retryEndTxn":      retryEndTxn,
		"laterValue":       laterValue,
		"noVisibilityRule": noVisibilityRule,
		"twoWatermarks":    twoWatermarks,
	} {
		t.Run(name, func(t *testing.T) { require.NotEmpty(t, plant(t, edits)) })
	}
}

// plant returns the new text of each file that the edits change, by absolute path.
func plant(t *testing.T, edits []edit) map[string]string {
	sources, changed := readSources(t), map[string]string{}
	for _, e := range edits {
		var places []string
		for path, source := range sources {
			for range strings.Count(source, e.old) {
				places = append(places, path)
			}
		}
		require.Len(t, places, 1, "the code must have this text exactly once: %s\n  fix: plant the fault anew in edits_test.go", e.old)
		path := places[0]
		sources[path] = strings.Replace(sources[path], e.old, e.planted, 1)
		changed[path] = sources[path]
	}
	return changed
}

// readSources returns the module's Go files that are not tests, by absolute path.
func readSources(t *testing.T) map[string]string {
	module, err := filepath.Abs(root)
	require.NoError(t, err)
	sources := map[string]string{}
	require.NoError(t, fs.WalkDir(os.DirFS(module), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		name := entry.Name()
		if entry.IsDir() && (strings.HasPrefix(name, ".") || name == "testdata") {
			return fs.SkipDir // as the go command does
		}
		if entry.IsDir() || !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		path = filepath.Join(module, path)
		source, err := os.ReadFile(path)
		sources[path] = string(source)
		return err
	}))
	return sources
}

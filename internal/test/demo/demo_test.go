package main

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// playTo runs the story, and requires that it leaves no server's files behind.
func playTo(ctx context.Context, t *testing.T, n *narrator) error {
	testbed.SkipIfShort(t)
	binary := (&rig.Rig{T: t}).Binary()
	// Root's Postgres runs as another user, who cannot enter the test's own folder.
	scratch, err := os.MkdirTemp("", "pgcdc-demo-")
	require.NoError(t, err)
	require.NoError(t, os.Chmod(scratch, 0o755))
	t.Setenv("TMPDIR", scratch)
	defer func() { require.NoError(t, os.Remove(scratch)) }()
	return play(ctx, binary, n)
}

func TestStory(t *testing.T) {
	var shown strings.Builder
	require.NoError(t, playTo(t.Context(), t, &narrator{out: &shown}))

	story, err := os.ReadFile("testdata/story.txt")
	require.NoError(t, err)
	require.Equal(t, string(story), shown.String())
}

// interrupter is a screen whose reader gives up at the first word.
type interrupter context.CancelFunc

func (cancel interrupter) Write(text []byte) (int, error) {
	cancel()
	return len(text), nil
}

func TestInterruption(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorIs(t, playTo(ctx, t, &narrator{out: interrupter(cancel)}), context.Canceled)
}

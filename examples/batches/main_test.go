package main

import (
	"bufio"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
	"pgcdc/slot"
)

// manualBlock returns the first code block of a language in docs/library.md.
func manualBlock(t *testing.T, language string) string {
	page, err := os.ReadFile("../../docs/library.md")
	require.NoError(t, err)
	_, rest, found := strings.Cut(string(page), "```"+language+"\n")
	require.True(t, found, "the page has no %s block", language)
	block, _, _ := strings.Cut(rest, "```")
	return block
}

func buildInAnotherModule(t *testing.T) (program string) {
	checkout, err := filepath.Abs("../..")
	require.NoError(t, err)
	build := exec.CommandContext(t.Context(), "sh", "-ec", manualBlock(t, "sh"))
	build.Dir = t.TempDir()
	build.Env = append(build.Environ(), "PGCDC="+checkout)
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return filepath.Join(build.Dir, "batches")
}

func TestExampleBuildsAndRunsAsTheManualSays(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs Postgres")
	}
	program := buildInAnotherModule(t)
	server, err := testbed.StartPostgres(testbed.PostgresOptions{})
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	require.NoError(t, server.Exec("postgres", manualBlock(t, "sql")))
	// The example must not depend on how the server prints values by default.
	require.NoError(t, server.Exec("postgres", `ALTER DATABASE postgres SET DateStyle = 'German'`))

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	url := server.URL("postgres", "postgres")
	db, err := pgx.Connect(ctx, url)
	require.NoError(t, err)
	defer db.Close(ctx)

	example := exec.CommandContext(ctx, program, url, "shop", "example")
	output, err := example.StdoutPipe()
	require.NoError(t, err)
	example.Stderr = example.Stdout
	require.NoError(t, example.Start())
	lines := bufio.NewScanner(output)
	next := func() string {
		require.True(t, lines.Scan(), "the example ended")
		return lines.Text()
	}
	require.Contains(t, next(), "streaming from slot example")

	require.NoError(t, server.Exec("postgres", `
		INSERT INTO orders VALUES (1, 'tea');
		UPDATE orders SET item = 'rice';
		ALTER TABLE orders ADD due date;
		INSERT INTO orders VALUES (2, 'salt', '2026-03-10');
		DELETE FROM orders WHERE id = 1;
		TRUNCATE orders`))
	for _, want := range []string{
		"c public.orders id=1 item=tea",
		"u public.orders id=1 item=rice",
		"c public.orders id=2 item=salt due=2026-03-10",
		"d public.orders id=1 item=NULL due=NULL",
		"t public.orders",
	} {
		_, afterPosition, _ := strings.Cut(next(), " ")
		require.Equal(t, want, afterPosition)
	}

	// The context's deadline fails this loop if the example never acknowledges.
	info, err := slot.Describe(ctx, db, "example")
	require.NoError(t, err)
	for written := info.End; info.Confirmed < written; time.Sleep(10 * time.Millisecond) {
		info, err = slot.Describe(ctx, db, "example")
		require.NoError(t, err)
	}
	require.NoError(t, example.Process.Signal(os.Interrupt))
	require.False(t, lines.Scan(), "it also printed %q", lines.Text())
	require.NoError(t, example.Wait())
}

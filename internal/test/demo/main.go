// Command demo shows pgcdc at work on a throwaway Postgres and an embedded broker.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"pgcdc/internal/command/screen"
	"pgcdc/internal/test/testbed"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx)
	interrupted := ctx.Err() != nil
	stop()
	if err != nil && !interrupted {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	forgetSettings()
	n := &narrator{out: os.Stdout, palette: screen.PaletteOf(os.Stdout)}
	if screen.IsTerminal(os.Stdout) {
		n.readingTime = 2 * time.Second
	}
	n.aside("Building pgcdc, and starting a throwaway Postgres and Kafka broker…")
	binary, err := testbed.BuildBinary(false)
	if err != nil {
		return err
	}
	return play(ctx, binary, n)
}

// forgetSettings keeps the demo away from the user's own servers.
func forgetSettings() {
	for _, variable := range os.Environ() {
		if key, _, _ := strings.Cut(variable, "="); strings.HasPrefix(key, "PG") && !strings.HasPrefix(key, "PGCDC_TEST_") {
			_ = os.Unsetenv(key) // it is set, so its name is valid
		}
	}
}

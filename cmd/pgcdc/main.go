// Command pgcdc streams a Postgres database's changes to Kafka, exactly once.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"pgcdc/internal/command/screen"
	"pgcdc/internal/config"
)

// version is set at build time.
var version = "dev"

// commands is filled by each command's file.
var commands []*cobra.Command

func main() {
	root := &cobra.Command{
		Use:   "pgcdc",
		Short: "Stream a Postgres database's changes to Kafka, exactly once",
		Long: `pgcdc keeps one Kafka topic for each Postgres table equal to that table.

Settings come from flags, PGCDC_* variables and ./pgcdc.yaml, in that order.`,
		Example:       `  pgcdc run --name shop --postgres postgres://cdc@localhost/shop --kafka localhost:9092 --tables 'public.*'`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	config.Flags(root.PersistentFlags())
	root.AddCommand(commands...)

	log.SetOutput(screen.Log{Writer: os.Stderr}) // slog writes through it, and does not escape a message
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	called, err := root.ExecuteContextC(ctx)
	if err == nil {
		return
	}
	if !errors.Is(err, errFound) {
		printError(err)
	}
	if _, failed := errors.AsType[failure](err); failed {
		os.Exit(1)
	}
	fmt.Fprintf(os.Stderr, "See '%s --help'.\n", called.CommandPath())
	os.Exit(2)
}

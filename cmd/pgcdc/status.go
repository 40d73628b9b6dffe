package main

import (
	"os"
	"time"

	"github.com/spf13/cobra"

	"pgcdc/internal/command/screen"
	"pgcdc/internal/command/status"
)

func init() {
	var watch, asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the position, lag, held WAL, replay window and each table's state",
		Long: `Status shows how a pipeline and its tables are doing, and what needs a person.
Without Postgres it shows what Kafka knows. To measure the lag, it may write one
small logical message to the WAL.

It exits 1 while a breaking change or a rename has not been accepted, a captured
table is blocked, or the slot is lost. A stopped pipeline, stale or skipped tables
and generated columns that are not published are warnings.`,
		Example: `  pgcdc status --watch
  pgcdc status --json | jq .lag_seconds`,
		Args: cobra.NoArgs,
		RunE: action(func(e *env) error {
			reporter := status.NewReporter(e.cfg, e.kafka)
			defer reporter.Close()
			if watch {
				return watchStatus(e, reporter, asJSON)
			}
			report, err := reporter.Report(e.ctx)
			if err != nil {
				return err
			}
			return printVerdict(asJSON, report, report.Text(palette()), report.Failed())
		}, "name", "kafka"),
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "report again every 2 s, until interrupted")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print each report as a line of JSON")
	commands = append(commands, cmd)
}

// watchStatus prints an error and keeps going, since a person watches most during an outage.
func watchStatus(e *env, reporter *status.Reporter, asJSON bool) error {
	for tick := time.Tick(2 * time.Second); ; {
		report, err := reporter.Report(e.ctx)
		if e.ctx.Err() != nil {
			return nil
		}
		if !asJSON {
			screen.NewPage(os.Stdout)
		}
		if err != nil {
			printError(err)
		} else if err := printReport(asJSON, report, report.Text(palette())); err != nil {
			return err
		}
		select {
		case <-tick:
		case <-e.ctx.Done():
		}
	}
}

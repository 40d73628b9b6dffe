package main

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"pgcdc/internal/check"
)

func init() {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Find what would stop or hurt the pipeline, and how to mend it",
		Long: `Check looks at Postgres, Kafka, the registry and the settings, and changes nothing.
Each finding comes with the statement or setting that mends it. It exits with
status 1 if any is an error.`,
		Example: `  pgcdc check
  pgcdc check --json`,
		Args: cobra.NoArgs,
		RunE: action(func(e *env) error {
			report := check.Run(e.ctx, e.cfg, e.kafka)
			return printVerdict(report, asJSON, report.Errors > 0)
		}, "name", "postgres", "kafka", "tables"),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	commands = append(commands, cmd)
}

// printVerdict prints a report, and fails the command if that has found a fault.
func printVerdict(report interface{ Print(io.Writer) }, asJSON, faulty bool) error {
	if !asJSON {
		report.Print(os.Stdout)
	} else if err := printJSON(report); err != nil {
		return err
	}
	if faulty {
		return errFound
	}
	return nil
}

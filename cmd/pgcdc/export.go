package main

import (
	"errors"
	"time"

	"github.com/spf13/cobra"

	"pgcdc/internal/command/replay"
	"pgcdc/internal/store/pointintime"
	"pgcdc/record/fault"
)

func init() {
	var dir, at string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "export --dir D [--at LSN] [TABLE...]",
		Short: "Write tables as they were at an LSN to a folder",
		Long: `Export folds the topics up to an LSN or a time, and writes the tables' rows as a spill:
gzipped JSON Lines with a manifest. It reads no table in Postgres.

It refuses a point inside a backfill, or one that compaction or retention may have touched.`,
		Example: `  pgcdc export --dir ./today
  pgcdc export --dir ./before --at 2026-12-31T09:00:00Z public.orders`,
		RunE: action(func(e *env) error {
			if dir == "" {
				return wrongCall{fault.Advise(errors.New("--dir is required"), "name a new or empty folder for the spill")}
			}
			var point *pointintime.Point
			if at != "" {
				parsed, err := pointintime.Parse(at, time.Now())
				if err != nil {
					return wrongCall{err}
				}
				point = &parsed
			}
			return e.transfer("exported", "", dir, asJSON, func(r *replay.Env) (replay.Result, error) {
				return r.Export(e.ctx, dir, point, e.args)
			})
		}, "name", "kafka"),
	}
	cmd.Flags().StringVar(&dir, "dir", "", "write the spill to this new `folder`")
	cmd.Flags().StringVar(&at, "at", "", "the last `LSN` or time to include (default: the latest position)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	commands = append(commands, cmd)
}

package main

import (
	"github.com/spf13/cobra"

	"pgcdc/internal/command/replay"
	"pgcdc/internal/config"
)

func init() {
	var request replay.LoadRequest
	var since string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "load DIR --prefix P [TABLE...]",
		Short: "Publish an exported folder to Kafka topics",
		Long: `Load publishes a folder that replay --dir or export wrote. It verifies every file
first, and needs neither Postgres nor the pipeline that the folder came from.

Repeat an interrupted load to resume it.`,
		Example: `  pgcdc load ./incident --prefix redo
  pgcdc load ./today --prefix recent --since updated_at=2026-12-31 public.orders`,
		Args: cobra.MinimumNArgs(1),
		RunE: action(func(e *env) error {
			request.Dir, request.Tables = e.args[0], e.args[1:]
			err := config.CheckPrefix(request.Prefix)
			if err == nil && since != "" {
				request.Since, err = replay.ParseSince(since)
			}
			if err != nil {
				return wrongCall{err}
			}
			return e.transfer("loaded", request.Prefix, "", asJSON, func(r *replay.Env) (replay.Result, error) {
				return r.Load(e.ctx, request)
			})
		}, "kafka"),
	}
	cmd.Flags().StringVar(&request.Prefix, "prefix", "", "publish to topics with this `name` in place of the pipeline's")
	cmd.Flags().StringVar(&since, "since", "", "publish only the rows at or after `COLUMN=VALUE`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	_ = cmd.MarkFlagRequired("prefix")
	commands = append(commands, cmd)
}

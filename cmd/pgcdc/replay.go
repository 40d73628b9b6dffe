package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"pgcdc/internal/config"
	"pgcdc/internal/replay"
)

func init() {
	var request replay.Request
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "replay --from LSN [--to LSN] {--prefix P | --dir D} [TABLE...]",
		Short: "Decode recent changes again, into other topics or a folder",
		Long: `Replay decodes the WAL of the replay window again, with each row in the shape that it
had, and ends by itself. The pipeline may be running or stopped, and is not disturbed.

A time such as 2026-12-31T09:00:00Z, or 15m for that long ago, works wherever an LSN
does. Both ends are inclusive. Repeat an interrupted replay to a prefix to resume it.`,
		Example: `  pgcdc replay --from 16/B374D848 --prefix redo
  pgcdc replay --from 30m --to 10m --dir ./incident public.orders`,
		RunE: action(func(e *env) error {
			request.Tables = e.args
			_, _, err := request.Range(time.Now())
			if err == nil && request.Dir == "" {
				err = checkPrefix(request.Prefix)
			}
			if err != nil {
				return wrongCall{err}
			}
			db, err := e.postgres()
			if err != nil {
				return err
			}
			return e.transfer("replayed", request.Prefix, request.Dir, asJSON, func(r *replay.Env) (replay.Result, error) {
				return r.Replay(e.ctx, db, request)
			})
		}, "name", "postgres", "kafka"),
	}
	cmd.Flags().StringVar(&request.From, "from", "", "the first `LSN` or time to replay")
	cmd.Flags().StringVar(&request.To, "to", "", "the last `LSN` or time to replay (default: the live position)")
	cmd.Flags().StringVar(&request.Prefix, "prefix", "", "publish to topics with this `name` in place of the pipeline's")
	cmd.Flags().StringVar(&request.Dir, "dir", "", "write a spill to this new `folder`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	_ = cmd.MarkFlagRequired("from")
	cmd.MarkFlagsOneRequired("prefix", "dir")
	cmd.MarkFlagsMutuallyExclusive("prefix", "dir")
	commands = append(commands, cmd)
}

func checkPrefix(prefix string) error {
	if !config.ValidPrefix(prefix) {
		return fmt.Errorf("%q is not a valid prefix\n  fix: use up to 50 lower-case letters and digits, with a single - or _ between them", prefix)
	}
	return nil
}

// transfer runs a replay, an export or a load with a progress bar, and prints its result.
func (e *env) transfer(verb, prefix, dir string, asJSON bool, run func(*replay.Env) (replay.Result, error)) error {
	const steps = 100
	shown := 0
	bar := progressbar.NewOptions(steps, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionThrottle(200*time.Millisecond))
	result, err := run(&replay.Env{Config: e.cfg, Kafka: e.kafka, Release: version, Progress: func(share float64) {
		if step := int(share * steps); step > shown {
			shown, _ = step, bar.Set(step)
		}
	}})
	if shown > 0 {
		if err == nil {
			_ = bar.Finish()
		}
		fmt.Fprintln(os.Stderr)
	}
	switch {
	case err != nil && e.ctx.Err() != nil && dir == "":
		return errors.New("interrupted\n  fix: repeat the command, which resumes without duplicates")
	case err != nil && e.ctx.Err() != nil:
		return errors.New("interrupted, and no spill was written\n  fix: repeat the command")
	case err != nil:
		return err
	case asJSON:
		return printJSON(result)
	case result.Repeated:
		verb = "nothing to do: an earlier call " + verb
	}
	span := fmt.Sprintf("from %s to %s", result.From, result.To)
	if result.From == result.To {
		span = "at " + result.To.String()
	}
	if dir == "" {
		dir = "the topics " + prefix + ".*"
	}
	_, err = fmt.Printf("%s %s %s of %s %s into %s\n", verb, humanize.Comma(result.Changes),
		english.PluralWord(int(result.Changes), "row", ""), english.Plural(len(result.Tables), "table", ""), span, dir)
	return err
}

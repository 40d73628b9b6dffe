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
	var request replay.SeekRequest
	var lsn string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "seek --group G --lsn LSN [TABLE...]",
		Short: "Move a consumer group to an LSN",
		Long: `Seek moves a stopped consumer group, in every partition of the pipeline's topics, to
the first transaction that committed at or after an LSN or a time. It needs only Kafka.

With tables, it moves only their topics; name those of messages and transactions too, if it reads them.
It refuses a group with running consumers, and a point whose history is no longer retained.`,
		Example: `  pgcdc seek --group billing --lsn 16/B374D848
  pgcdc seek --group billing --lsn 2h --dry-run`,
		RunE: action(func(e *env) (err error) {
			if request.Group == "" || lsn == "" {
				return wrongCall{fault.Advise(errors.New("--group and --lsn are required"), "name a consumer group, and where to move it")}
			}
			if request.To, err = pointintime.Parse(lsn, time.Now()); err != nil {
				return wrongCall{err}
			}
			request.Tables = e.args
			result, err := (&replay.Env{Config: e.cfg, Kafka: e.kafka}).Seek(e.ctx, request)
			if err != nil {
				return err
			}
			return printReport(asJSON, result, result.Text())
		}, "name", "kafka"),
	}
	cmd.Flags().StringVar(&request.Group, "group", "", "the consumer `group` to move")
	cmd.Flags().StringVar(&lsn, "lsn", "", "the first `LSN` or time that the group will read")
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "print the offsets, and move nothing")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the result as JSON")
	commands = append(commands, cmd)
}

package main

import (
	"bufio"
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"pgcdc/internal/command/tail"
	"pgcdc/internal/store/pointintime"
)

func init() {
	var options tail.Options
	var from string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "tail [TABLE...]",
		Short: "Print the published changes",
		Long: `Tail prints the committed changes of some tables, or of all, from the earliest to
the current end, in the order of their positions. It needs only Kafka.

Long values are shortened, unless --json is given. In JSON, integers and floats are
numbers with all their digits, and whatever JSON cannot hold exactly is a string
that Postgres reads back: decimals, NaN, times, documents, and bytes as \x00ff.
A delete and its tombstone are shown as one change.
Events, messages and transactions are shown too. To see only some, name their topics.`,
		Example: `  pgcdc tail orders
  pgcdc tail --from 15m --follow
  pgcdc tail 'sales.*' --from 16/B374D848 --json | jq .after`,
		RunE: action(func(e *env) (err error) {
			options.Pipeline, options.Tables = e.cfg.Name, e.args
			if from != "" {
				if options.From, err = pointintime.Parse(from, time.Now()); err != nil {
					return wrongCall{fmt.Errorf("--from: %w", err)}
				}
			}
			out := bufio.NewWriter(os.Stdout)
			err = tail.Read(e.ctx, e.kafka, options, eventWriter(out, asJSON), out.Flush)
			if options.Follow && e.ctx.Err() != nil {
				err = nil
			}
			return cmp.Or(err, out.Flush())
		}, "name", "kafka"),
	}
	cmd.Flags().StringVar(&from, "from", "", "start at this LSN, RFC 3339 time, or duration ago such as 15m")
	cmd.Flags().BoolVarP(&options.Follow, "follow", "f", false, "go on printing new changes, also of new tables")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print a line of JSON for each change")
	commands = append(commands, cmd)
}

func eventWriter(out *bufio.Writer, asJSON bool) func(*tail.Event) error {
	if asJSON {
		encoder := jsonLines(out)
		return func(e *tail.Event) error { return encoder.Encode(e.JSON()) }
	}
	printer := tail.Printer{Palette: palette()}
	return func(e *tail.Event) error {
		_, err := fmt.Fprintln(out, printer.Line(e))
		return err
	}
}

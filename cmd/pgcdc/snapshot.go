package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"pgcdc/internal/command/choose"
	"pgcdc/internal/command/progress"
	"pgcdc/internal/store/requests"
)

func init() {
	commands = append(commands, &cobra.Command{
		Use:   "snapshot TABLE",
		Short: "Send every row of a table again",
		Long: `Snapshot has the running pipeline send every row of a table again, and delete
the keys that the table no longer has. Changes keep streaming meanwhile. It shows
the progress and waits for the end; if it is interrupted, the snapshot goes on.`,
		Example: `  pgcdc snapshot orders`,
		Args:    takes,
		RunE: action(func(e *env) error {
			_, t, err := e.namedTable()
			if err != nil {
				return err
			}
			if t.IsOutbox() {
				return choose.NotForOutbox(t.Name)
			}
			client, err := e.pipelineClient()
			if err != nil {
				return err
			}
			var meter progress.Meter
			began := time.Now()
			err = client.Ask(e.ctx, requests.Request{Action: requests.Snapshot, Table: t.Name}, meter.Show)
			meter.Close()
			if e.ctx.Err() != nil {
				return errors.New("interrupted; the copy goes on in the pipeline, and pgcdc status shows it")
			}
			if err == nil {
				fmt.Printf("Copied %s in %s.\n", t.Name, time.Since(began).Round(10*time.Millisecond))
			}
			return err
		}, "name", "postgres", "kafka"),
	})
}

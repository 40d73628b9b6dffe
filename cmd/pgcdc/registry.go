package main

import (
	"errors"

	"github.com/spf13/cobra"

	"pgcdc/internal/config"
	"pgcdc/internal/engine/server"
	"pgcdc/record/fault"
)

func init() {
	commands = append(commands, &cobra.Command{
		Use:   "registry",
		Short: "Serve the built-in schema registry without the pipeline",
		Long: `Registry serves the schemas in a pipeline's state, read-only, with Confluent's API.
It needs only Kafka, so consumers can go on while the pipeline is stopped.`,
		Example: `  pgcdc registry --name shop --kafka localhost:9092 --listen 0.0.0.0:8081`,
		Args:    cobra.NoArgs,
		RunE: action(func(e *env) error {
			if e.cfg.Listen == config.ListenOff {
				return wrongCall{fault.Advise(errors.New("listen is off, so there is nowhere to serve"), "give an address with --listen")}
			}
			return server.ServeRegistry(e.ctx, e.cfg, e.kafka)
		}, "name", "kafka"),
	})
}

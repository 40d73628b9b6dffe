package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
)

// failure is the error of a command that was called correctly, and exits with status 1.
// Any other error is taken for a mistake in the call, and exits with status 2.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// wrongCall is an error in a command's flags or arguments.
type wrongCall struct{ error }

// errFound fails a command whose report has already said why.
var errFound = errors.New("the report has errors")

// action makes a command's RunE. required names the settings that it cannot do without.
func action(run func(*env) error, required ...string) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		cfg, err := config.Load(cmd.Flags())
		if err != nil {
			return err
		}
		if err := cfg.Require(required...); err != nil {
			return err
		}
		if cfg.LogFormat == config.LogJSON {
			slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil)))
		}
		kafkaConfig, err := cfg.KafkaConfig()
		if err != nil {
			return err
		}
		e := &env{ctx: cmd.Context(), cfg: cfg, args: args, kafka: kafka.Dial(kafkaConfig)}
		defer e.close()
		err = run(e)
		if _, wrong := errors.AsType[wrongCall](err); err == nil || wrong {
			return err
		}
		return failure{err}
	}
}

// takes checks that a command was given as many arguments as its Use line names.
func takes(cmd *cobra.Command, args []string) error {
	if names := strings.Fields(cmd.Use)[1:]; len(args) != len(names) {
		return fmt.Errorf("%s takes %s", strings.TrimPrefix(cmd.CommandPath(), "pgcdc "), strings.Join(names, " "))
	}
	return nil
}

// group makes a command that only holds subcommands. An unknown subcommand is an error.
func group(parent *cobra.Command, children ...*cobra.Command) *cobra.Command {
	parent.Args, parent.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	parent.AddCommand(children...)
	return parent
}

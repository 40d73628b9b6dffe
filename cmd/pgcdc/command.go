package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/postgres"
	"pgcdc/internal/state"
)

// failure is an error of a command that was called rightly. Any other error is a wrong call.
type failure struct{ error }

func (f failure) Unwrap() error { return f.error }

// wrongCall is an error in a command's flags or arguments.
type wrongCall struct{ error }

// errFound fails a command whose report has already said why.
var errFound = errors.New("the report has errors")

// env is what a command works with. It connects on first use.
type env struct {
	ctx  context.Context
	cfg  *config.Config
	args []string

	kafka *kafka.Client
	db    *postgres.DB
}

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
		if cfg.LogFormat == "json" {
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

func (e *env) close() {
	e.kafka.Close()
	if e.db != nil {
		e.db.Close()
	}
}

func (e *env) postgres() (_ *postgres.DB, err error) {
	if e.db == nil {
		e.db, err = postgres.Open(e.ctx, e.cfg)
	}
	return e.db, err
}

func (e *env) state() (*state.State, error) { return state.Load(e.ctx, e.kafka, e.cfg.Name) }

// printJSON writes a value as one line of standard output.
func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

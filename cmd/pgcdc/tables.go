package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"pgcdc/internal/config"
	"pgcdc/internal/control"
	"pgcdc/internal/state"
)

// takes requires the arguments that a command's Use line names.
func takes(cmd *cobra.Command, args []string) error {
	if names := strings.Fields(cmd.Use)[1:]; len(args) != len(names) {
		return fmt.Errorf("%s takes %s", strings.TrimPrefix(cmd.CommandPath(), "pgcdc "), strings.Join(names, " "))
	}
	return nil
}

// group makes a command that only holds others, and refuses one that it lacks.
func group(parent *cobra.Command, children ...*cobra.Command) *cobra.Command {
	parent.Args, parent.RunE = cobra.NoArgs, func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
	parent.AddCommand(children...)
	return parent
}

// tableName reads the first argument as the name of one table.
func (e *env) tableName() (config.Pattern, error) {
	name, err := config.ParsePattern(e.args[0])
	if err == nil && !name.Explicit() {
		err = fmt.Errorf("%s is a pattern\n  fix: name one table", name)
	}
	if err != nil {
		return name, wrongCall{err}
	}
	return name, nil
}

// namedTable finds the published table that the first argument names.
func (e *env) namedTable() (*state.State, *state.Table, error) {
	if _, err := e.tableName(); err != nil {
		return nil, nil, err
	}
	s, err := e.state()
	if err != nil {
		return nil, nil, err
	}
	tables, err := s.Published(e.args[0])
	if err != nil {
		return nil, nil, err
	}
	return s, tables[0], nil
}

// pipelineClient is for asking the running pipeline for things.
func (e *env) pipelineClient() (*control.Client, error) {
	db, err := e.postgres()
	if err != nil {
		return nil, err
	}
	return control.NewClient(e.cfg, e.kafka, db), nil
}

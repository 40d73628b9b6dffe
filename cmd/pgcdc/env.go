package main

import (
	"context"
	"fmt"

	"pgcdc/emit/kafka"
	"pgcdc/internal/command/choose"
	"pgcdc/internal/command/control"
	"pgcdc/internal/config"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
	"pgcdc/record/fault"
)

// env is what a command works with. It connects on first use.
type env struct {
	ctx  context.Context
	cfg  *config.Config
	args []string

	kafka *kafka.Client
	db    *postgres.DB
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

// pipelineClient makes a client that sends requests to the running pipeline.
func (e *env) pipelineClient() (*control.Client, error) {
	db, err := e.postgres()
	if err != nil {
		return nil, err
	}
	return control.NewClient(e.cfg, e.kafka, db), nil
}

// tableName reads the first argument as the name of one table.
func (e *env) tableName() (config.Pattern, error) {
	name, err := config.ParsePattern(e.args[0])
	if err == nil && !name.Explicit() {
		err = fault.Advise(fmt.Errorf("%s is a pattern", name), "name one table")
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
	tables, err := choose.Published(s, e.args[0])
	if err != nil {
		return nil, nil, err
	}
	return s, tables[0], nil
}

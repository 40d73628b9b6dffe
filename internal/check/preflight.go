package check

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/pipeline"
	"pgcdc/internal/postgres"
	"pgcdc/internal/state"
	"pgcdc/record"
	"pgcdc/slot"
)

// survey is what the servers said, and what was found in it. What a server did
// not say is nil.
type survey struct {
	cfg   *config.Config
	kafka *kafka.Client
	state *state.State

	db          *postgres.DB
	replication *slot.Conn
	server      *server
	entries     []live.Entry
	tables      []*catalog.Table

	Findings
}

// Run makes every check.
func Run(ctx context.Context, cfg *config.Config, client *kafka.Client) Report {
	s := inspect(ctx, cfg, client)
	defer s.close(ctx)
	s.checkGap(ctx)
	s.checkDrift(ctx)
	return newReport(s.Findings)
}

// Preflight makes the checks of a pipeline's start, and logs what need not stop
// it. Its error is permanent unless it is only that a server did not answer.
func Preflight(ctx context.Context, cfg *config.Config, client *kafka.Client) error {
	s := inspect(ctx, cfg, client)
	defer s.close(ctx)
	var failures []error
	var stoppers []string
	for _, f := range s.Findings {
		if f.failure != nil {
			failures = append(failures, f.failure)
		}
		if f.Severity == Error && !f.tolerated {
			stoppers = append(stoppers, f.String())
		}
	}
	switch {
	case len(stoppers) == len(failures) && len(failures) > 0:
		return errors.Join(failures...)
	case len(stoppers) == 1:
		return pipeline.Permanent(errors.New(stoppers[0]))
	case len(stoppers) > 1:
		return pipeline.Permanent(fmt.Errorf("%d errors keep the pipeline from starting:\n%s", len(stoppers), strings.Join(stoppers, "\n")))
	}
	for _, f := range s.Findings {
		if !f.logged {
			slog.Warn(f.Cause, "fix", f.Fix)
		}
	}
	return nil
}

// inspect asks the servers side by side, since a pipeline's start waits for it.
func inspect(ctx context.Context, cfg *config.Config, client *kafka.Client) *survey {
	s := &survey{cfg: cfg, kafka: client}
	var postgresErr, replicationErr, stateErr, transactionsErr, registryErr error
	var asking sync.WaitGroup
	asking.Go(func() { postgresErr = s.readPostgres(ctx) })
	asking.Go(func() { s.replication, replicationErr = postgres.Replicate(ctx, cfg) })
	asking.Go(func() { s.state, stateErr = state.NewReader(cfg.Name).Peek(ctx, client) })
	asking.Go(func() { transactionsErr = checkTransactions(ctx, cfg, client) })
	asking.Go(func() { registryErr = pingRegistry(ctx, cfg) })
	asking.Wait()

	s.checkConnections(ctx, postgresErr, replicationErr)
	if s.server != nil {
		s.checkServer()
		s.checkSlots()
		s.checkStandbys()
	}
	if postgresErr == nil {
		s.checkPublication(ctx)
		s.checkPatterns()
		s.checkTables()
	}
	if stateErr != nil {
		s.failed("kafka", stateErr, fixKafka)
	} else {
		s.failed("transactions", transactionsErr, fixKafka)
		s.failed("kafka", s.checkTopics(ctx), fixKafka)
		s.checkState()
	}
	s.failed("registry", registryErr, "check the setting registry, and that the registry is up")
	return s
}

// failed notes a question that a server did not answer, if err is not nil.
func (s *survey) failed(check string, err error, fix string) {
	if err != nil {
		s.addError(Error, check, err, fix).failure = err
	}
}

func (s *survey) close(ctx context.Context) {
	if s.replication != nil {
		s.replication.Close(ctx)
	}
	if s.db != nil {
		s.db.Close()
	}
}

// history is empty for a table that has never been published.
func (s *survey) history(table record.Table) catalog.History {
	if s.state == nil || s.state.Tables[table] == nil {
		return nil
	}
	return s.state.Tables[table].History
}

// captured errs towards yes without the state, so that an outage of Kafka stops nothing for good.
func (s *survey) captured(table record.Table) bool {
	return s.state == nil || len(s.history(table)) > 0
}

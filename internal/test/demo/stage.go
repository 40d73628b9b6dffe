package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kfake"

	"pgcdc/emit/kafka"
	"pgcdc/internal/store/state"
	"pgcdc/internal/test/testbed"
)

const (
	name     = "shop"
	patience = 2 * time.Minute
)

// stage is the servers and processes that the story runs on.
type stage struct {
	binary string
	cache  string

	postgres       *testbed.Postgres
	broker         *kfake.Cluster
	conn           *pgx.Conn
	pipeline, tail *testbed.Process
	seen           int // bytes of the tail's output
}

// set starts everything. Whether or not it fails, call strike.
func (s *stage) set(ctx context.Context) (err error) {
	if s.cache, err = os.MkdirTemp("", "pgcdc-cache-"); err != nil {
		return err
	}
	if s.postgres, err = testbed.StartPostgres(testbed.PostgresOptions{}); err != nil {
		return err
	}
	if s.broker, err = kfake.NewCluster(kfake.NumBrokers(1), kfake.DefaultNumPartitions(1)); err != nil {
		return err
	}
	if s.conn, err = pgx.Connect(ctx, s.url()); err != nil {
		return err
	}
	if _, err = s.conn.Exec(ctx, shop); err != nil {
		return err
	}
	if err = s.startPipeline(); err != nil {
		return err
	}
	s.tail, err = s.pgcdc("tail", "--follow")
	return err
}

func (s *stage) strike() {
	for _, process := range []*testbed.Process{s.tail, s.pipeline} {
		if process != nil {
			process.Kill()
		}
	}
	if s.conn != nil {
		s.conn.Close(context.Background())
	}
	if s.broker != nil {
		s.broker.Close()
	}
	if s.postgres != nil {
		s.postgres.Stop()
	}
	os.RemoveAll(s.cache)
}

func (s *stage) url() string { return s.postgres.URL("postgres", "postgres") }

func (s *stage) pgcdc(args ...string) (*testbed.Process, error) {
	return testbed.StartProcess(s.binary, append(args, "--config", os.DevNull, "--name", name, "--kafka", s.broker.ListenAddrs()[0]))
}

func (s *stage) startPipeline() (err error) {
	if s.pipeline, err = s.pgcdc("run", "--postgres", s.url(), "--tables", "public.*", "--listen", "off", "--watch-every", "500ms", "--cache-dir", s.cache); err != nil {
		return err
	}
	return s.pipeline.WaitForLog("INFO streaming", patience)
}

// nextChange waits for the tail's next line.
func (s *stage) nextChange(ctx context.Context) (line string, err error) {
	err = s.await(ctx, "a change", func() (whole bool, _ error) {
		if line, _, whole = strings.Cut(s.tail.Log()[s.seen:], "\n"); whole {
			s.seen += len(line) + 1
		}
		return whole, nil
	})
	return line, err
}

// settle waits until no table is being copied, so that scenes do not overlap.
func (s *stage) settle(ctx context.Context) error {
	client := kafka.Dial(kafka.Config{Brokers: s.broker.ListenAddrs()})
	defer client.Close()
	busy := func(t *state.Table) bool { return t.Condition() != "streaming" }
	return s.await(ctx, "the end of a copy", func() (bool, error) {
		current, err := state.Load(ctx, client, name)
		return err == nil && !slices.ContainsFunc(current.Sorted(), busy), err
	})
}

func (s *stage) await(ctx context.Context, what string, arrived func() (bool, error)) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for ; ctx.Err() == nil && !s.pipeline.Exited() && !s.tail.Exited(); time.Sleep(20 * time.Millisecond) {
		if done, err := arrived(); done || err != nil {
			return err
		}
	}
	return fmt.Errorf("waited in vain for %s; pgcdc says:\n%s%s", what, s.pipeline.Log(), s.tail.Log()[s.seen:])
}

package rig

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/testbed"
)

// Patience is how long anything may take before a test fails. It is no measure of speed.
const Patience = 3 * time.Minute

// Rig is one test's database and pipeline.
type Rig struct {
	T testing.TB
	// Name is that of the pipeline, of its database, and of the role that owns
	// that. The role may replicate, and is no superuser.
	Name     string
	Postgres *testbed.Postgres
	Kafka    *testbed.Kafka
	// Process is the last pgcdc run that was launched.
	Process *testbed.Process
	// Listen is its address.
	Listen string

	settings map[string]string
	conn     *pgx.Conn
	launched []*testbed.Process
	observer *observer
}

var rigs atomic.Int32

// New makes a rig on the package's shared servers.
func New(t testing.TB) *Rig { t.Helper(); return On(t, nil, nil) }

// On makes a rig on the given servers. Nil means the shared one.
func On(t testing.TB, postgres *testbed.Postgres, kafka *testbed.Kafka) *Rig {
	t.Helper()
	var err error
	if postgres == nil {
		postgres, err = sharedPostgres()
		require.NoError(t, err)
	}
	if kafka == nil {
		kafka, err = sharedKafka()
		require.NoError(t, err)
	}
	r := &Rig{T: t, Name: fmt.Sprintf("p%d", rigs.Add(1)), Postgres: postgres, Kafka: kafka}
	r.settings = map[string]string{
		"name": r.Name, "postgres": r.URL(), "kafka": strings.Join(kafka.Brokers(), ","), "tables": "public.*", "watch_every": "300ms",
	}
	require.NoError(t, r.execAs("postgres", "CREATE ROLE "+r.Name+" LOGIN REPLICATION"))
	require.NoError(t, r.execAs("postgres", "CREATE DATABASE "+r.Name+" OWNER "+r.Name))
	t.Cleanup(r.close)
	return r
}

func (r *Rig) close() {
	for i, p := range r.launched {
		p.Kill()
		if log := p.Log(); r.T.Failed() && i >= len(r.launched)-3 {
			r.T.Logf("log of run %d:\n%s", i+1, log[max(len(log)-8000, 0):])
		} else if strings.Contains(log, "DATA RACE") {
			r.T.Errorf("run %d had a data race:\n%s", i+1, log)
		}
	}
	if r.observer != nil {
		r.observer.close()
	}
	if r.conn != nil {
		_ = r.conn.Close(context.Background())
	}
	// A shared server has only so many slots. One that the test has stopped needs no cleaning.
	_ = r.execAs("postgres", "DROP DATABASE "+r.Name+" WITH (FORCE)")
}

// Scale chooses a size for make test, or for make test-long.
func Scale[T any](short, long T) T {
	if Long {
		return long
	}
	return short
}

// URL reaches the rig's database as its owner.
func (r *Rig) URL() string { return r.Postgres.URL(r.Name, r.Name) }

// Set gives every later command a setting, such as "snapshot.workers", as a variable.
func (r *Rig) Set(key, value string) *Rig {
	r.settings[key] = value
	return r
}

// Configure gives every later command a config file.
func (r *Rig) Configure(yaml string) *Rig {
	path := filepath.Join(r.T.TempDir(), "pgcdc.yaml")
	require.NoError(r.T, os.WriteFile(path, []byte(yaml), 0o600))
	return r.Set("config", path)
}

// Env is the rig's settings as variables.
func (r *Rig) Env() []string {
	env := []string{"GORACE=atexit_sleep_ms=0"}
	for key, value := range r.settings {
		env = append(env, "PGCDC_"+strings.ToUpper(strings.ReplaceAll(key, ".", "_"))+"="+value)
	}
	return env
}

// Connect opens a connection as the owner, until the test ends.
func (r *Rig) Connect() *pgx.Conn {
	r.T.Helper()
	conn, err := pgx.Connect(r.T.Context(), r.URL()+separator(r.URL())+"default_query_exec_mode=exec")
	require.NoError(r.T, err)
	r.T.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func separator(url string) string {
	if strings.Contains(url, "?") {
		return "&"
	}
	return "?"
}

// Conn is the test's own connection, opened again if the server has restarted.
func (r *Rig) Conn() *pgx.Conn {
	if r.conn == nil || r.conn.Ping(r.T.Context()) != nil {
		r.conn = r.Connect()
	}
	return r.conn
}

// SQL runs each script as the owner, in a transaction of its own.
func (r *Rig) SQL(scripts ...string) *Rig {
	r.T.Helper()
	for _, script := range scripts {
		_, err := r.Conn().Exec(r.T.Context(), script)
		require.NoError(r.T, err, script)
	}
	return r
}

// Admin runs a script in the rig's database as the superuser.
func (r *Rig) Admin(script string) *Rig {
	r.T.Helper()
	require.NoError(r.T, r.execAs(r.Name, script), script)
	return r
}

func (r *Rig) execAs(database, script string) error {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	conn, err := pgx.Connect(ctx, r.Postgres.URL("postgres", database))
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	_, err = conn.Exec(ctx, script)
	return err
}

// Query returns the one value of a query.
func Query[T any](r *Rig, sql string, args ...any) (value T) {
	r.T.Helper()
	require.NoError(r.T, r.Conn().QueryRow(r.T.Context(), sql, args...).Scan(&value), sql)
	return value
}

// Await waits until a condition holds.
func (r *Rig) Await(what string, condition func() bool) {
	r.T.Helper()
	for start := time.Now(); !condition(); time.Sleep(min(20*time.Millisecond+time.Since(start)/20, 250*time.Millisecond)) {
		require.Less(r.T, time.Since(start), Patience, "gave up waiting until %s", what)
	}
}

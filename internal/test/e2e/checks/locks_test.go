package checks_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/config"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/test/rig"
	"pgcdc/record"
)

// holdIndexBuilds keeps each CREATE INDEX CONCURRENTLY in the database from ending.
func holdIndexBuilds(r *rig.Rig) (release func()) {
	conn := r.Connect()
	_, err := conn.Exec(r.T.Context(), `BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1`)
	require.NoError(r.T, err)
	return func() { require.NoError(r.T, conn.Close(r.T.Context())) }
}

// inBackground runs a statement as the application, and returns once it waits for a lock.
func inBackground(r *rig.Rig, sql string) (pid uint32, done <-chan error) {
	conn, outcome := r.Connect(), make(chan error, 1)
	pid = conn.PgConn().PID()
	go func() { outcome <- conn.PgConn().Exec(r.T.Context(), sql).Close() }()
	r.AwaitSQL("the statement waits", fmt.Sprintf(`SELECT EXISTS (SELECT FROM pg_locks WHERE pid = %d AND NOT granted)`, pid))
	return pid, outcome
}

const refusingWrites = "pgcdc_tables_refusing_writes"

func TestAlarmNamesWhatKeepsAnUnsafeTablePublished(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT).Start().Sync()
	assert.Zero(t, r.Metric(refusingWrites))
	holdIndexBuilds(r)
	// The build queues behind the drop, so that no poll comes between them.
	r.SQL(`BEGIN; ALTER TABLE t DROP CONSTRAINT t_pkey`)
	pid, built := inBackground(r, `/* hunter2 */ create unique index concurrently ON t (id) WHERE v <> 'hunter2'`)
	r.SQL(`COMMIT`)

	blocker := fmt.Sprintf("process %d (CREATE UNIQUE INDEX CONCURRENTLY)", pid)
	r.AwaitLog(blocker).SQL(`CREATE TABLE other (id int PRIMARY KEY); INSERT INTO other VALUES (1)`).Sync().Equal("public.other")
	assert.NotContains(t, r.Process.Log(), "lock timeout", "a poll waited")
	assert.Equal(t, 1.0, r.Metric(refusingWrites))
	fault := the(r, findings(r, 1), "error writes: table public.t refuses the application's UPDATEs…"+blocker)
	status := r.Fails(1, "status")
	assert.Contains(t, status, "error: "+fault.Cause+"\n  fix: "+fault.Fix)
	assert.NotContains(t, r.Process.Log()+status+r.Fails(1, "check"), "hunter2")
	r.Stop().Start().AwaitLog(blocker)
	require.Empty(t, built, "the build was ended")

	follow(r, fault.Fix)
	require.Error(t, <-built)
	write(r.Sync(), "t")
	assert.Zero(t, r.Metric(refusingWrites))
	assert.NotContains(t, r.Fails(1, "status")+r.Fails(1, "check"), "refuses")
}

func TestManualsOrderReplacesAKeyWithoutFailingWrites(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../../../docs/migrations.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(manual), "## Replacing a primary key\n")
	_, block, _ := strings.Cut(section, "```sql\n")
	script, _, _ := strings.Cut(block, "```")
	build, swap, found := strings.Cut(script, ";\n")
	require.True(t, found)

	r := rig.New(t).SQL(`CREATE TABLE orders (id int PRIMARY KEY, n int, region int NOT NULL DEFAULT 1)`).Start().Sync()
	release := holdIndexBuilds(r)
	_, built := inBackground(r, build)
	write(r.Sync(), "orders")
	release()
	require.NoError(t, <-built)
	for statement := range strings.SplitSeq(strings.TrimSpace(swap), ";\n") {
		write(r.SQL(statement), "orders")
	}
	events := r.Sync().Equal("public.orders")
	assert.Equal(t, []string{"region", "id"}, events[0].KeyColumns)
	assert.NotContains(t, r.Process.Log(), "unpublishing")
}

// The snapshot comes before the lock. A rewrite between them would show an empty
// table, and any other migration the shape that the table no longer has.
func TestReadThatLosesTheRaceForItsLockIsGivenUp(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `INSERT INTO t VALUES (1, 1)`)
	db, err := postgres.Open(t.Context(), &config.Config{Postgres: r.RoleURL()})
	require.NoError(t, err)
	t.Cleanup(db.Close)
	for migration, busy := range map[string]bool{
		`ALTER TABLE t ALTER n TYPE int USING n + 1`: true, `ALTER TABLE t RENAME v TO w`: true, `ALTER TABLE t DROP CONSTRAINT t_pkey`: true,
		`TRUNCATE t`: true, `LOCK t`: false,
	} {
		lock := postgres.Lock{Names: []record.Table{{Schema: "public", Name: "t"}}, OIDs: []uint32{rig.Query[uint32](r, `SELECT 't'::regclass::oid`)}}
		r.SQL(`BEGIN; ` + migration)
		outcome := make(chan error)
		go func() {
			outcome <- db.Locked(t.Context(), lock, func(postgres.Read) error {
				assert.ErrorContains(t, r.Postgres.Exec(r.Name, `LOCK t NOWAIT; SELECT`), "could not obtain lock")
				return nil
			})
		}()
		r.AwaitSQL("the read waits", `SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 't'::regclass AND NOT granted)`).SQL(`COMMIT`)
		err := <-outcome
		assert.Equal(t, busy, err != nil, "%s: %v", migration, err)
		assert.Equal(t, busy, postgres.Busy(err), migration)
	}
}

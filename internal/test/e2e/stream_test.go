package e2e_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed/audit"
)

func TestStreamScripts(t *testing.T) {
	t.Parallel()
	scripts := readScripts(t, "stream")
	for name, timing := range timings {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).Set("tables", "*.*")
			for _, s := range scripts {
				s.setUp(r)
			}
			timing(r.Start().Sync(), func() {
				for _, s := range scripts {
					s.run(r, "")
				}
			})
			r.Sync()
			for _, s := range scripts {
				subtest(t, r, s.name, func(t *testing.T) {
					table := s.schema + ".t"
					require.Equal(t, s.want, slices.DeleteFunc(r.Lines(table), func(line string) bool { return line[0] == 'r' }))
					if !r.Table(table).Absent {
						r.Equal(table)
					}
				})
			}
		})
	}
}

func TestEnvelope(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `CREATE TABLE whole (id int PRIMARY KEY, n int); ALTER TABLE whole REPLICA IDENTITY FULL`).Start()
	xid := rig.Query[int64](r, `INSERT INTO t VALUES (1, 1), (2, 2) RETURNING xmin::text::bigint`)
	r.SQL(`UPDATE t SET n = 5 WHERE id = 1`, `UPDATE t SET id = 3 WHERE id = 2`, `INSERT INTO whole VALUES (1, 1)`, `UPDATE whole SET n = 2`).Sync()

	events := r.Equal("public.t")
	require.Len(t, events, 6)
	first, second, update, removal, creation := events[0], events[1], events[2], events[3], events[5]
	require.Subset(t, first.Source, map[string]any{
		"connector": "postgresql", "name": r.Name, "db": r.Name, "schema": "public", "table": "t", "txId": xid, "snapshot": "false",
	})
	require.Equal(t, audit.Position{LSN: first.Position.LSN, Ordinal: 1}, second.Position)
	require.Nil(t, update.Before)
	require.Equal(t, `{"id":3}`, removal.Headers["__debezium.newkey"])
	require.Equal(t, `{"id":2}`, creation.Headers["__debezium.oldkey"])
	require.Equal(t, audit.Row{"id": int64(1), "n": int64(1)}, r.Equal("public.whole")[1].Before)

	status, _ := r.Get("/healthz")
	require.Equal(t, http.StatusOK, status)
	require.False(t, rig.Query[bool](r, `SELECT puballtables FROM pg_publication`))
}

func TestKillsUnderPgbench(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Set("partitions", "3")
	pgbench := func(args ...string) *exec.Cmd {
		return exec.CommandContext(t.Context(), r.Postgres.Bin("pgbench"), append(args, r.URL())...)
	}
	require.NoError(t, pgbench("-i", "-I", "dtp").Run())
	r.SQL(`ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY`).Start().Sync()
	r.SQL(`INSERT INTO pgbench_branches VALUES (1, 0); INSERT INTO pgbench_tellers SELECT g, 1, 0 FROM generate_series(1, 10) g;
		INSERT INTO pgbench_accounts SELECT g, 1, 0 FROM generate_series(1, 100000, 100) g`)
	load := pgbench("-n", "-c", "2", "-T", "600", "-R", rig.Scale("150", "3000"))
	require.NoError(t, load.Start())
	for kill := range 20 {
		r.AwaitRunning("it has published", func() bool { return r.Metric("pgcdc_commits_total") >= 3 })
		time.Sleep(time.Duration(kill*7) * time.Millisecond)
		r.Kill().Launch()
	}
	require.NoError(t, load.Process.Kill())
	_ = load.Wait()
	r.Await("pgbench has left", func() bool {
		return rig.Query[int](r, `SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench' AND datname = current_database()`) == 0
	})
	r.Sync()

	transactions := rig.Query[int](r, `SELECT count(*) FROM pgbench_history`)
	require.Greater(t, transactions, 100)
	require.Len(t, r.Equal("public.pgbench_history"), transactions)
	require.Len(t, r.Equal("public.pgbench_tellers"), transactions+10)
	require.Len(t, r.Equal("public.pgbench_branches"), transactions+1)
	r.Equal("public.pgbench_accounts")
}

func TestKillsInsideOneTransaction(t *testing.T) {
	t.Parallel()
	rows := rig.Scale(30_000, 200_000)
	r := rig.New(t).SQL(createT).Start().Sync().Stop()
	var data strings.Builder
	for id := range rows {
		fmt.Fprintf(&data, "%d\t%d\t%0300d\n", id, id, id)
	}
	_, err := r.Conn().PgConn().CopyFrom(t.Context(), strings.NewReader(data.String()), "COPY t FROM STDIN")
	require.NoError(t, err)
	inside := 0
	for range 3 {
		before := r.State().Checkpoint.Next
		r.Launch().AwaitRunning("it has moved on", func() bool { return r.State().Checkpoint.Next != before })
		if r.Kill().State().Checkpoint.Next.Ordinal > 0 {
			inside++
		}
	}
	require.Positive(t, inside, "no kill fell inside the transaction")
	require.Len(t, r.Start().Sync().Equal("public.t"), rows)
}

func TestRestartsPublishNothingMore(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT).Start()
	r.SQL(`INSERT INTO t VALUES (1); SELECT pg_logical_emit_message(true, 'app', 'hello')`).Sync()
	for range 3 {
		r.Stop().Start()
	}
	require.Len(t, r.Sync().Equal("public.t"), 1)

	published := r.Stop().FinalState().Checkpoint.Next.Commit
	confirmed := rig.Query[string](r, `SELECT confirmed_flush_lsn::text FROM pg_replication_slots WHERE slot_name = $1`, "pgcdc_"+r.Name)
	require.Equal(t, published.String(), confirmed, "SIGTERM acknowledges its last commit")
}

func TestLargeTransaction(t *testing.T) {
	t.Parallel()
	rows := rig.Scale(10_000, 2_000_000)
	r := rig.New(t).SQL(createT).Start()
	r.SQL(fmt.Sprintf(`INSERT INTO t SELECT g, g, repeat('x', 500) FROM generate_series(1, %d) g`, rows)).Sync()
	next := int64(1)
	require.NoError(t, r.Reader().Each(t.Context(), r.Name+".public.t", func(e audit.Event) error {
		if e.After["id"] != next {
			return fmt.Errorf("row %d came as %s", next, e)
		}
		next++
		return nil
	}))
	require.EqualValues(t, rows+1, next)
	t.Logf("peak memory: %d MB", r.Process.PeakRSS()>>20)
}

func TestTableWithoutIdentity(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `CREATE TABLE loose (n int); INSERT INTO loose VALUES (1), (2), (3)`)
	require.Contains(t, r.Set("tables", "t,loose").Launch().Exits(1), "ALTER TABLE public.loose REPLICA IDENTITY FULL;")

	r.Set("tables", "public.*").Start().AwaitLog("ALTER TABLE public.loose REPLICA IDENTITY FULL;")
	r.SQL(`DELETE FROM loose WHERE n = 1`, `ALTER TABLE loose REPLICA IDENTITY FULL`).Sync().Equal("public.loose")

	// A captured table that loses its identity is let go, so that its writes work again.
	r.SQL(`INSERT INTO t VALUES (1), (2)`, `ALTER TABLE t DROP CONSTRAINT t_pkey`).Sync()
	r.SQL(`DELETE FROM t WHERE id = 1`).Stop().Start()
	require.Equal(t, "blocked", r.Sync().Table("public.t").Condition())
	r.SQL(`ALTER TABLE t ADD PRIMARY KEY (id)`).Sync().Equal("public.t")
	r.AwaitLog("problem is fixed table=public.t")
	require.Len(t, r.Table("public.t").Topics(), 1)
}

func TestAwkwardNames(t *testing.T) {
	t.Parallel()
	tables := []string{`public."Or""der"`, `public."a.b"`, `public.a_b`, `public."größe; DROP TABLE t"`, `a.b_c`, `a_b.c`, `public.t`, `public.t_v2`}
	r := rig.New(t).Set("tables", "*.*").SQL(`CREATE SCHEMA a; CREATE SCHEMA a_b`)
	for _, table := range tables {
		r.SQL(`CREATE TABLE ` + table + ` ("i'd""" int PRIMARY KEY, n int); INSERT INTO ` + table + ` VALUES (1, 1)`)
	}
	r.Start().Sync().SQL(`ALTER TABLE t ALTER n TYPE text`) // t.v2 would collide with t_v2
	for i, table := range tables {
		r.SQL(fmt.Sprintf(`INSERT INTO %s VALUES (%d)`, table, i+2))
	}
	r.Sync()
	for _, table := range tables {
		r.Equal(table)
	}
	require.Equal(t, []string{r.Name + ".public.Or-22der"}, r.Table(tables[0]).Topics())
}

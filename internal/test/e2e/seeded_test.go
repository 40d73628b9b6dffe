package e2e_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// repeat runs statements on a connection of its own until the returned function is called.
func repeat(r *rig.Rig, pause time.Duration, next func() string) (stop func()) {
	conn := r.Connect()
	running, cancel := context.WithCancel(r.T.Context())
	var group errgroup.Group
	group.Go(func() error {
		for ; running.Err() == nil; time.Sleep(pause) {
			if _, err := conn.Exec(r.T.Context(), next()); err != nil {
				return err
			}
		}
		return nil
	})
	return func() {
		cancel()
		require.NoError(r.T, group.Wait())
	}
}

// A commit that waits for a synchronous standby has been streamed, but is not yet
// visible. That stretches the moment in which a copy could read a stale row.
func TestCopyUnderWrites(t *testing.T) {
	t.Parallel()
	const rows, writers = 1200, 3
	server := rig.OwnPostgres(t, testbedSettings("synchronous_standby_names", "absent", "synchronous_commit", "local"))
	r := rig.On(t, server, nil).Set("partitions", "2").Set("snapshot.workers", "2")
	r.SQL(createToasted, `CREATE SEQUENCE clock; CREATE SEQUENCE ids START 100000`,
		fmt.Sprintf(`INSERT INTO t SELECT g, 0, repeat('a', CASE g %% 9 WHEN 0 THEN 3000 ELSE 1 END) FROM generate_series(1, %d) g`, rows),
		`CREATE TABLE log (LIKE t); ALTER TABLE log REPLICA IDENTITY FULL; INSERT INTO log SELECT id / 2, 0, 'x' FROM t`)

	stopReleasing := repeat(r, 120*time.Millisecond, func() string {
		return `SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'`
	})
	var stops []func()
	for writer := range writers {
		random := rand.New(rand.NewPCG(1, uint64(writer)))
		stops = append(stops, repeat(r, 5*time.Millisecond, func() string {
			id := random.IntN(rows/writers)*writers + writer // each writer has its own rows
			return fmt.Sprintf([]string{
				`SET LOCAL synchronous_commit = on; UPDATE t SET n = nextval('clock') WHERE id %% 60 = %[1]d %% 60; UPDATE log SET n = n + 1 WHERE id = %[1]d`,
				`UPDATE t SET n = nextval('clock'), v = repeat(md5(random()::text), 100) WHERE id = %d`,
				`UPDATE t SET n = nextval('clock'), id = nextval('ids') * 3 + id %% 3 WHERE id = %d`,
				`DELETE FROM t WHERE id = %[1]d; DELETE FROM log WHERE id = %[1]d`,
				`INSERT INTO t VALUES (%[1]d, nextval('clock'), 'new') ON CONFLICT DO NOTHING; INSERT INTO log VALUES (%[1]d)`,
			}[random.IntN(5)], id)
		}))
	}
	gate := r.HoldCopies()
	for range rig.Scale(3, 30) {
		r.Start().Background("snapshot", "log")
		var request *testbed.Process
		for range 4 {
			r.AwaitRunning("a copy of t is held", func() bool {
				if table := r.Table("public.t"); table != nil && table.Copy == nil && (request == nil || request.Exited()) {
					request = r.Background("snapshot", "t")
				}
				return gate.Holding() > 0
			})
			// The next chunk is read while a commit has been streamed, and is not visible.
			r.AwaitSQL("a commit waits", `SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'SyncRep'`)
			gate.Allow(1)
		}
		r.Kill()
	}
	gate.Open()
	r.Start().Sync().Run("snapshot", "t")
	r.Run("snapshot", "log")
	for _, stop := range append(stops, stopReleasing) {
		stop()
	}

	r.Sync().Equal("public.log")
	clocks := map[string]int64{}
	for _, e := range r.Equal("public.t") {
		if n, ok := e.After["n"].(int64); ok {
			require.GreaterOrEqual(t, n, clocks[string(e.RawKey)], "key %v went back to an older value", e.Key)
			clocks[string(e.RawKey)] = n
		}
	}
}

// model is a table as the random migrations have left it.
type model struct {
	name    string
	columns []string
	made    int
}

func (m *model) migration(random *rand.Rand) string {
	m.made++
	fresh, i := fmt.Sprintf("c%d", m.made), random.IntN(len(m.columns))
	old, alter := m.columns[i], "ALTER TABLE "+m.name+" "
	switch kind := random.IntN(8); {
	case kind == 0 && len(m.columns) > 1:
		m.columns = slices.Delete(m.columns, i, i+1)
		return alter + "DROP " + old
	case kind <= 2:
		m.columns = append(m.columns, fresh)
		return alter + "ADD " + fresh + []string{" int", " int DEFAULT 7", " text DEFAULT 8"}[random.IntN(3)]
	case kind == 3:
		m.columns[i] = fresh
		return alter + "RENAME " + old + " TO " + fresh
	case kind == 4:
		m.columns = append(slices.Delete(m.columns, i, i+1), old)
		return alter + "DROP " + old + "; " + alter + "ADD " + old + " int"
	case kind == 5:
		return alter + "REPLICA IDENTITY " + []string{"FULL", "DEFAULT"}[random.IntN(2)]
	}
	return fmt.Sprintf("%sALTER %[2]s DROP DEFAULT, ALTER %[2]s TYPE %s USING %[2]s::numeric::int + 1",
		alter, old, []string{"int", "bigint", "bigint", "text", "numeric(12, 2)"}[random.IntN(5)])
}

// write stamps a row with the columns that the table has now.
func (m *model) write(random *rand.Rand) string {
	id := random.IntN(40)
	if random.IntN(5) == 0 {
		return fmt.Sprintf("DELETE FROM %s WHERE id = %d", m.name, id)
	}
	columns := strings.Join(m.columns, ", ")
	values := fmt.Sprintf("'id, shape, %s'%s", columns, strings.Repeat(fmt.Sprintf(", %d", random.IntN(1000)), len(m.columns)))
	return fmt.Sprintf("INSERT INTO %s (id, shape, %s) VALUES (%d, %s) ON CONFLICT (id) DO UPDATE SET (shape, %[2]s) = (%[4]s)", m.name, columns, id, values)
}

func TestRandomMigrations(t *testing.T) {
	t.Parallel()
	for seed := range uint64(rig.Scale(2, 20)) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			random, r := rand.New(rand.NewPCG(seed, 5)), rig.New(t).Set("watch_every", "100ms")
			models := []*model{{name: "plain", columns: []string{"a", "b"}}, {name: "parted", columns: []string{"a", "b"}}}
			r.SQL(`CREATE TABLE plain (id int PRIMARY KEY, shape text, a int, b text); CREATE TABLE parted (LIKE plain INCLUDING ALL) PARTITION BY HASH (id);
				CREATE TABLE p0 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
				CREATE TABLE p1 PARTITION OF parted FOR VALUES WITH (MODULUS 2, REMAINDER 1)`).Start()
			writes := map[string]int{}
			for step := range 400 {
				if m := models[random.IntN(2)]; random.IntN(8) == 0 {
					r.SQL(m.migration(random))
				} else if sql := m.write(random); r.SQL(sql) != nil && sql[0] == 'I' {
					writes[m.name]++
				}
				if time.Sleep(10 * time.Millisecond); step%100 == 99 {
					r.Kill().Launch()
				} else if step%100 == 50 {
					r.CatchUp()
				}
			}
			r.Sync()
			for _, m := range models {
				r.Equal("public." + m.name)
				require.Equal(t, writes[m.name], checkShapes(t, r, "public."+m.name), "writes of %s", m.name)
			}
		})
	}
}

// checkShapes counts the streamed writes on all of a table's topics.
func checkShapes(t *testing.T, r *rig.Rig, table string) (writes int) {
	history := r.Table(table).History
	for _, topic := range r.Table(table).Topics() {
		for _, e := range r.Events(strings.TrimPrefix(topic, r.Name+".")) {
			if e.Op == "c" || e.Op == "u" {
				writes++
				want := strings.Split(fmt.Sprint(e.After["shape"]), ", ")
				for _, old := range history.Number(e.SchemaVersion).Retained {
					want = append(want, old.Field)
					assert.Equal(t, e.After[old.Column], e.After[old.Field], "%s at %s", topic, e.Position)
				}
				assert.ElementsMatch(t, want, e.Columns, "%s at %s", topic, e.Position)
			}
		}
	}
	return writes
}

package e2e_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed/audit"
)

const createToasted = createT + `; ALTER TABLE t ALTER v SET STORAGE EXTERNAL`

// toastLines shortens each large value to its letter.
func toastLines(events []audit.Event) (lines []string) {
	for _, e := range events {
		if v, ok := e.After["v"].(string); ok && len(v) == 9000 && strings.Count(v, v[:1]) == 9000 {
			e.After["v"] = v[:1]
		}
		if e.After != nil && e.Op != "r" {
			lines = append(lines, e.String())
		}
	}
	return lines
}

func TestUnchangedToastValue(t *testing.T) {
	t.Parallel()
	for _, identity := range []string{"DEFAULT", "FULL"} {
		t.Run(identity, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).SQL(createToasted, `ALTER TABLE t REPLICA IDENTITY `+identity).Start().Stop()
			r.SQL(`INSERT INTO t VALUES (1, 1, repeat('a', 9000))`, `UPDATE t SET n = 2`, `UPDATE t SET id = 2`,
				`UPDATE t SET v = repeat('b', 9000)`, `UPDATE t SET n = 3`, `UPDATE t SET v = 'small'`, `DELETE FROM t`)
			require.Equal(t, []string{
				"c v1 id=1 n=1 v=a", "u v1 id=1 n=2 v=a", "c v1 id=2 n=2 v=a", "u v1 id=2 n=2 v=b", "u v1 id=2 n=3 v=b", "u v1 id=2 n=3 v=small",
			}, toastLines(r.Start().Sync().Equal("public.t")))
		})
	}
}

func TestToastValueFromTheTable(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createToasted, `INSERT INTO t SELECT g, 0, repeat('a', 9000) FROM generate_series(1, 6) g`).Start().Sync().Stop()
	r.SQL(`UPDATE t SET n = 1 WHERE id = 1`,
		`UPDATE t SET n = 1 WHERE id = 2`, `UPDATE t SET v = repeat('b', 9000) WHERE id = 2`,
		`UPDATE t SET n = 1 WHERE id = 3; UPDATE t SET v = repeat('c', 9000) WHERE id = 3`,
		`UPDATE t SET n = 1 WHERE id = 4`, `DELETE FROM t WHERE id = 4`,
		`UPDATE t SET id = 50 WHERE id = 5`, `UPDATE t SET id = 51 WHERE id = 50`,
		`UPDATE t SET n = 2, v = 'x' WHERE id = 2; UPDATE t SET n = 1 WHERE id = 6`)
	require.Equal(t, []string{
		"u v1 id=1 n=1 v=a",
		"u v1 id=2 n=1 v=x reread:v", "u v1 id=2 n=1 v=b",
		"u v1 id=3 n=1 v=c reread:v", "u v1 id=3 n=1 v=c",
		"u v1 id=4 n=1 v=NULL unavailable:v",
		"c v1 id=50 n=0 v=NULL unavailable:v", "c v1 id=51 n=0 v=a",
		"u v1 id=2 n=2 v=x", "u v1 id=6 n=1 v=a",
	}, toastLines(r.Start().Sync().Equal("public.t")))
}

func TestToastOfEveryKind(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(`CREATE TABLE t (k text PRIMARY KEY, n int, j jsonb, b bytea, a int[], m int[], d numeric)`)
	for _, column := range []string{"k", "j", "b", "a", "m", "d"} {
		r.SQL(`ALTER TABLE t ALTER ` + column + ` SET STORAGE EXTERNAL`)
	}
	r.SQL(`INSERT INTO t SELECT repeat('k', 2200), 0, to_jsonb(a), convert_to(a::text, 'UTF8'), a, ARRAY[a, a], repeat('9', 9000)::numeric
		FROM (SELECT ARRAY(SELECT generate_series(1, 2000)) a) s`).Start().Sync()
	events := r.SQL(`UPDATE t SET n = 1`).Sync().SQL(`UPDATE t SET k = k || 'x'`).Sync().Equal("public.t")
	require.Len(t, events, 5)
	for _, e := range events {
		require.Empty(t, append(e.Reread, e.Unavailable...))
	}
}

func TestManyToastValuesInOneTransaction(t *testing.T) {
	t.Parallel()
	rows := rig.Scale(1500, 100_000)
	r := rig.New(t).Set("snapshot.initial", "false")
	r.SQL(createToasted, fmt.Sprintf(`INSERT INTO t SELECT g, 0, repeat(g::text, CASE g / 10 WHEN 100 THEN 700000 ELSE 2500 END) FROM generate_series(1, %d) g`, rows))
	events := r.Start().Sync().SQL(`UPDATE t SET n = 1`).Sync().Equal("public.t")
	require.Len(t, events, rows)
	for _, e := range events {
		require.Empty(t, e.Reread)
	}
}

func TestLockedTableDoesNotStallOthers(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createToasted, `INSERT INTO t VALUES (1, 0, repeat('a', 9000)); CREATE TABLE other (id int PRIMARY KEY)`).Start().Sync().Stop()
	r.SQL(`INSERT INTO other VALUES (1)`, `UPDATE t SET n = 1`, `INSERT INTO t VALUES (2)`, `INSERT INTO other VALUES (2)`)
	locker := r.Connect()
	_, err := locker.Exec(t.Context(), `BEGIN; LOCK t`)
	require.NoError(t, err)

	// The waiting rows survive a crash, and the other table's are not sent again.
	for _, rows := range []int{3, 4} {
		r.Start().SQL(fmt.Sprintf(`INSERT INTO other VALUES (%d)`, rows))
		r.AwaitRunning("the other table has its rows", func() bool { return len(r.Events("public.other")) >= rows })
		require.Empty(t, toastLines(r.Events("public.t")))
		r.Kill()
	}
	r.Start()
	_, err = locker.Exec(t.Context(), `COMMIT`)
	require.NoError(t, err)
	require.Equal(t, []string{"u v1 id=1 n=1 v=a", "c v1 id=2 n=NULL v=NULL"}, toastLines(r.Sync().Equal("public.t")))
	require.Len(t, r.Equal("public.other"), 4)
}

func TestToastValueAcrossMigrations(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createToasted, `INSERT INTO t VALUES (1, 0, repeat('a', 9000))`).Start().Sync().Stop()
	r.SQL(`UPDATE t SET n = 1`, `ALTER TABLE t RENAME v TO w; ALTER TABLE t ADD v text`)
	require.Equal(t, []string{"u v1 id=1 n=1 v=a"}, toastLines(r.Start().Sync().Equal("public.t")))

	// A rewrite must not leave the old value in the cache.
	r.SQL(`UPDATE t SET w = repeat('b', 9000)`).Stop()
	r.SQL(`UPDATE t SET w = repeat('c', 9000)`, `ALTER TABLE t ALTER w TYPE text USING repeat('d', 9000), ALTER w SET STORAGE EXTERNAL`, `UPDATE t SET n = 2`)
	for _, e := range r.Start().Sync().Equal("public.t") {
		if e.After["n"] == int64(2) {
			require.Equal(t, strings.Repeat("d", 9000), e.After["w"])
		}
	}
}

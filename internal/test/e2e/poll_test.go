package e2e_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed/audit"
)

func TestPolledSources(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Set("tables", "public.none_*").SQL(`
		CREATE TABLE base (id int PRIMARY KEY, at timestamptz, seq bigint, tag text, n int);
		INSERT INTO base SELECT g, '2026-01-01 12:00Z', 100, 'm', 0 FROM generate_series(1, 500) g;
		INSERT INTO base VALUES (0, NULL, NULL, NULL, 0);
		CREATE VIEW by_time AS SELECT * FROM base; CREATE VIEW by_text AS SELECT * FROM base; CREATE MATERIALIZED VIEW by_number AS SELECT * FROM base`)
	configure := func(reconcile string) *rig.Rig {
		return r.Configure(fmt.Sprintf(`table:
  by_time: {poll: {cursor: at, key: [id], every: 200ms, lookback: 1m, reconcile: %[1]s}}
  by_text: {poll: {cursor: tag, key: [id], every: 200ms, reconcile: %[1]s}}
  by_number: {poll: {cursor: seq, key: [id], every: 200ms, lookback: 10, reconcile: %[1]s}}`, reconcile))
	}
	// await counts the records once a later write has arrived, which shows that no more were sent.
	sentinel, cursors := 1000, "max(at), max(seq), max(tag)"
	await := func(byTime, byText, byNumber int) {
		t.Helper()
		sentinel++
		r.SQL(fmt.Sprintf(`INSERT INTO base SELECT %d, %s, 0 FROM base; REFRESH MATERIALIZED VIEW by_number`, sentinel, cursors))
		for view, want := range map[string]int{"by_time": byTime, "by_text": byText, "by_number": byNumber} {
			var events []audit.Event
			r.AwaitRunning(view+" has the last row", func() bool {
				events = r.Events("public." + view)
				return len(events) >= want+sentinel-1000 && slices.ContainsFunc(events, func(e audit.Event) bool { return e.After["id"] == int64(sentinel) })
			})
			require.Len(t, events, want+sentinel-1000, view)
		}
	}
	configure("1h").Start().Sync().AwaitLog("rows with a NULL cursor or key are left out")
	await(500, 500, 500)
	require.Equal(t, 1.0, r.Metric(`pgcdc_table_null_cursor_rows{table="public.by_time"}`))

	r.SQL(`UPDATE base SET n = 1 WHERE id = 7`, // the same cursor
		`INSERT INTO base VALUES (501, '2026-01-01 11:59:30Z', 95, 'a', 0)`, // late, within the lookback
		`INSERT INTO base VALUES (502, '2026-01-01 11:00Z', 5, 'a', 0)`)     // too late
	await(502, 501, 502)

	// A lookback that has not changed is not sent again after a restart.
	r.Stop().Start()
	cursors = "max(at) + '1 s', max(seq) + 1, 'z'"
	await(502, 501, 502)

	r.Stop().SQL(`DELETE FROM base WHERE id = 8; REFRESH MATERIALIZED VIEW by_number`)
	configure("1s").Start()
	for _, view := range []string{"public.by_time", "public.by_text", "public.by_number"} {
		r.AwaitRunning(view+" is reconciled", func() bool { return countOps(r.Events(view), "d") == 1 })
		r.Equal(view, audit.Where("id > 0"))
	}
	require.Zero(t, rig.Query[int](r, `SELECT count(*) FROM pg_publication_rel`))
}

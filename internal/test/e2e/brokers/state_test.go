package brokers_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// stateKeys folds the state topic with the independent client.
func (b *bench) stateKeys(about string) (keys []string) {
	for _, r := range b.Records(b.topic("state")) {
		keys = slices.DeleteFunc(keys, func(key string) bool { return key == string(r.Key) })
		if r.Value != nil && strings.Contains(string(r.Key), about) {
			keys = append(keys, string(r.Key))
		}
	}
	return keys
}

func TestGoneTablesLeaveTheState(t *testing.T) {
	b := managed(t, createT, `CREATE TABLE loose (n int); CREATE TABLE hidden (id int PRIMARY KEY, secret text)`)
	for _, table := range []string{"daily", "empty", "recent", "retained"} {
		b.SQL(`CREATE TABLE ` + table + ` (LIKE t INCLUDING ALL)`)
	}
	b.Configure(`table: {hidden: {exclude_columns: [secret]}}`).Start().Sync()
	b.SQL(`INSERT INTO daily VALUES (1); ALTER TABLE daily ADD z int; INSERT INTO daily VALUES (2); INSERT INTO retained VALUES (1)`).Sync()
	pipeline := b.Listen
	registry, err := testbed.FreeAddr()
	require.NoError(t, err)
	require.NoError(t, b.Background("registry", "--listen", registry).WaitForLog("listening", rig.Patience))
	serves := func(address, table string) bool {
		b.Listen = address
		defer func() { b.Listen = pipeline }()
		status, subjects := b.Get("/subjects")
		require.Equal(t, http.StatusOK, status)
		return strings.Contains(subjects, "."+table+"-")
	}
	require.True(t, serves(registry, "daily"))

	b.SQL(`DROP TABLE daily, empty, loose, retained; ALTER TABLE hidden RENAME TO shown`).Sync()
	b.delete("public.daily")
	between := b.CatchUp().Checkpoint.Next.Commit
	b.SQL(`DROP TABLE recent`).Sync()
	require.Len(t, b.stateKeys("public.daily"), 7, "the table, its fingerprint, two versions and three schemas")
	b.Admin(fmt.Sprintf(`SELECT pg_replication_slot_advance(slot_name, '%s') FROM pg_replication_slots WHERE database = current_database() AND NOT active`, between))
	for _, table := range []string{"daily", "empty", "loose"} {
		b.AwaitRunning(table+" has left the state", func() bool { return len(b.stateKeys("public."+table)) == 0 })
	}
	b.Await("the registry has let go", func() bool { return !serves(registry, "daily") })
	require.False(t, serves(pipeline, "daily"))
	require.True(t, serves(registry, "retained"))

	b.Sync().Stop().Start().SQL(`INSERT INTO shown VALUES (1, 'hush'); CREATE TABLE daily (k text PRIMARY KEY); INSERT INTO daily VALUES ('a')`).Sync()
	require.NotNil(t, b.Table("public.recent"), "it is within the replay window")
	require.Len(t, b.Events("public.retained"), 1)
	require.Equal(t, "skipped", b.Table("public.shown").Condition())
	require.Len(t, b.Equal("public.daily"), 1)
	require.Len(t, b.Table("public.daily").History, 1)
}

// It takes minutes, since it waits for Kafka's own timers.
func TestStateTopicStaysSmall(t *testing.T) {
	if !rig.Long {
		t.Skip("make test-long runs it")
	}
	t.Parallel()
	b := on(t, rig.OwnKafka(t, testbed.KafkaOptions{}), createT)
	b.Start().Sync()
	b.set("state", "segment.bytes", "52428800") // the least that a managed service allows
	// Uncompacted, so many commits take 11 MB. A busy machine needs more inserts to make them.
	const perSecond, commits = 200, 50_000
	var peak int64
	ticker := time.NewTicker(time.Second / perSecond)
	defer ticker.Stop()
	for second := 0; b.Metric("pgcdc_commits_total") < commits; second++ {
		require.False(t, b.Process.Exited())
		for i := range perSecond {
			<-ticker.C
			b.SQL(fmt.Sprintf(`INSERT INTO t VALUES (%d)`, 2+second*perSecond+i))
		}
		logs, err := b.admin.DescribeBrokerLogDirs(t.Context(), 0, map[string]map[int32]struct{}{b.topic("state"): {0: {}}})
		require.NoError(t, err)
		peak = max(peak, logs.Size())
		require.Less(t, peak, int64(6<<20))
		if second%30 == 0 {
			t.Logf("%d inserts, %.0f commits: %d bytes, at most %d", second*perSecond, b.Metric("pgcdc_commits_total"), logs.Size(), peak)
		}
	}
	require.Positive(t, peak)
}

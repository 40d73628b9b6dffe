package commands_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

func inPostgres(r *rig.Rig) []string {
	return rig.Query[[]string](r, `SELECT array(SELECT slot_name::text FROM pg_replication_slots WHERE database = current_database() ORDER BY 1)
		|| array(SELECT 'publication ' || pubname FROM pg_publication ORDER BY 1)`)
}

func inKafka(r *rig.Rig) []string {
	client, err := kgo.NewClient(kgo.SeedBrokers(r.Kafka.DirectBrokers()...))
	require.NoError(r.T, err)
	defer client.Close()
	topics, err := kadm.NewClient(client).ListTopics(r.T.Context())
	require.NoError(r.T, err)
	return slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, r.Name+".") })
}

func TestDrop(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(`CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)`).Start().Sync()
	own := "pgcdc_" + r.Name
	made := []string{own, own + "_replay", "publication " + own}
	r.Await("the trailing slot exists", func() bool { return slices.Equal(made, inPostgres(r)) })

	assert.Contains(t, r.Fails(1, "drop", "--yes"), "is running")
	elsewhere := r.Postgres.URL(r.Role, "postgres")
	assert.Contains(t, r.Fails(1, "drop", "--yes", "--topics", "--postgres", elsewhere), "the topics come from database")
	r.Stop()
	r.Await("the slots are free", func() bool { return !strings.Contains(r.Try("drop").Err, "is running") })
	assert.Regexp(t, `(?s)slot +`+own+`_replay .*fix: add --yes`, r.Fails(2, "drop"))
	assert.Contains(t, r.Run("drop", "--yes", "--postgres", elsewhere), "Keeping slot "+own)
	assert.Equal(t, made, inPostgres(r))

	assert.Contains(t, r.Run("drop", "--yes", "--kafka", ""), "needs --recover")
	assert.Empty(t, inPostgres(r))
	assert.Len(t, inKafka(r), 4)
	assert.Contains(t, r.Run("drop"), "nothing to remove")
	assert.Contains(t, r.Fails(1, "status"), "fix: pgcdc run --recover")

	r.SQL(`DELETE FROM t WHERE id = 1; CREATE PUBLICATION mine FOR TABLE t`).Set("publication", "mine")
	r.Start("--recover").Sync().Equal("public.t")
	r.Stop().Await("all is dropped", func() bool { return r.Try("drop", "--yes", "--topics").Status == 0 })
	assert.Equal(t, []string{"publication mine"}, inPostgres(r))
	r.Await("the topics are gone", func() bool { return len(inKafka(r)) == 0 })
	assert.Contains(t, r.Run("drop", "--yes", "--topics"), "nothing to remove")
}

func TestDropKeepsTopicsUnlessTheSlotShowsThePipelineStopped(t *testing.T) {
	t.Parallel()
	source := rig.OwnPostgres(t, testbed.PostgresOptions{})
	r := rig.On(t, source, nil).SQL(`CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)`).Start().Sync()
	clone, err := source.StartStandby(testbed.PostgresOptions{})
	require.NoError(t, err)
	t.Cleanup(clone.Stop)
	require.NoError(t, clone.Promote())
	onClone := []string{"drop", "--yes", "--topics", "--postgres", clone.URL(r.Role, r.Name)}
	topics := inKafka(r)

	assert.Regexp(t, `(?s)may be running.*has no slot.*clone.*fix: .*--force`, r.Fails(1, onClone...))

	// A clone of the disk has the slot, and nobody holds it there.
	conn, err := pgx.Connect(t.Context(), clone.URL(r.Name, r.Name))
	require.NoError(t, err)
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), `SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, "pgcdc_"+r.Name)
	require.NoError(t, err)
	r.Admin(`SELECT pg_switch_wal()`).SQL(`INSERT INTO t VALUES (2)`).Admin(`SELECT pg_switch_wal()`).SQL(`INSERT INTO t VALUES (3)`).Sync()
	assert.Regexp(t, `(?s)may be running.*WAL ends at.*clone.*fix: .*--force`, r.Fails(1, onClone...))

	assert.Contains(t, r.Fails(1, "drop", "--yes", "--topics", "--force"), "is running")
	assert.Equal(t, topics, inKafka(r))
	r.Equal("public.t")

	// A replay's prefix has no slot, and no pipeline either.
	r.Run("replay", "--from", walEnd(r).String(), "--prefix", r.Name+"-redo")
	assert.Contains(t, r.Run("drop", "--yes", "--topics", "--name", r.Name+"-redo"), r.Name+"-redo.public.t")

	r.Stop().Await("the slots are dropped", func() bool { return r.Try("drop", "--yes").Status == 0 })
	assert.Contains(t, r.Fails(1, "drop", "--yes", "--topics"), "has no slot")
	r.Run("drop", "--yes", "--topics", "--force")
	r.Await("the topics are gone", func() bool { return len(inKafka(r)) == 0 })
}

package brokers_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
)

func TestTopicsOutsideThePrefix(t *testing.T) {
	b := managed(t, createT, `CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1); CREATE TABLE w (id int PRIMARY KEY)`)
	prefix := "acme-" + b.Name
	settings := `{topic: '` + prefix + `.{table}', topic_config: {retention.ms: 86400000}, table: {u: {format: flat, partitions: 2, topic_config: {segment.ms: 3600000}}}}`
	b.Configure(settings)
	require.Contains(t, b.Fails(1, "check"), prefix+".t")
	b.Allow("run", prefix).Start().Sync()
	b.Equal("public.t")
	require.Equal(t, 2, b.Equal("public.u")[0].Partitions)
	configs, err := b.admin.DescribeTopicConfigs(t.Context(), prefix+".u")
	require.NoError(t, err)
	values := map[string]string{}
	for _, c := range configs[0].Configs {
		values[c.Key] = c.MaybeValue()
	}
	require.Subset(t, values, map[string]string{"retention.ms": "86400000", "segment.ms": "3600000", "cleanup.policy": "compact"})

	// Another pipeline may not write to them, whether their rows are flat or not.
	other := rig.On(t, nil, b.Kafka).SQL(createT, `CREATE TABLE u (id int PRIMARY KEY)`).Configure(settings)
	log := other.Launch().Exits(1)
	require.Contains(t, log, prefix+".t holds another program's records")
	require.Contains(t, log, prefix+".u holds another program's records")

	// Someone else has taken the name of one since.
	_, err = b.admin.DeleteTopic(b.Stop().T.Context(), prefix+".w")
	require.NoError(t, err)
	b.Await("the topic is made anew", func() bool {
		_, err := b.admin.CreateTopic(t.Context(), 1, 1, nil, prefix+".w")
		return err == nil
	})
	b.Allow("drop --topics", b.Name).Allow("drop --topics", prefix)
	require.Contains(t, b.Run("drop", "--topics", "--yes"), "Keeping topic "+prefix+".w")
	b.Await("only that one is left", func() bool {
		left, err := b.admin.ListTopics(t.Context())
		return err == nil && !left.Has(prefix+".t") && !left.Has(prefix+".u") && left.Has(prefix+".w")
	})
}

func TestRefusedTopicHoldsUpOnlyItsTable(t *testing.T) {
	b := managed(t, createT)
	prefix := "late-" + b.Name
	b.Configure(`table: {'outside*': {topic: '` + prefix + `.{table}'}, 'odd*': {topic_config: {no.such: 1}}}`).Start().Sync()
	b.SQL(`CREATE TABLE outside (id int PRIMARY KEY); INSERT INTO outside VALUES (1); CREATE TABLE odd (id int PRIMARY KEY)`)
	b.AwaitLog("table public.outside cannot have its topic")
	b.AwaitLog("table public.odd cannot have its topic")
	b.Stop().SQL(`DELETE FROM t`).Start().CatchUp()
	b.Equal("public.t")
	b.Allow("run", prefix).Await("the table is published", func() bool { return b.Table("public.outside").Condition() == "streaming" })
	b.Equal("public.outside")
}

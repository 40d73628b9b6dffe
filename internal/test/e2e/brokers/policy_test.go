package brokers_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"pgcdc/internal/test/testbed"
)

func TestPolicyGetsTheNearestSettings(t *testing.T) {
	b := managed(t, createT, `CREATE TABLE u (LIKE t INCLUDING ALL); CREATE TABLE w (LIKE t INCLUDING ALL)`)
	b.requireClean()
	require.Zero(t, b.partitions("state"), "check created a topic")

	b.Start().SQL(`INSERT INTO u SELECT 1, 1, string_agg(md5(g::text), '') FROM generate_series(1, 100000) g`).Sync().Equal("public.u")
	b.requireSettings("state", "cleanup.policy=compact", "segment.bytes=52428800", "segment.ms=600000", "delete.retention.ms=60000", "min.cleanable.dirty.ratio=0.5")
	for _, topic := range []string{"public.t", "public.u", "public.w"} {
		b.requireSettings(topic, "cleanup.policy=compact", "max.message.bytes=8388608", "min.compaction.lag.ms="+week, "delete.retention.ms="+week)
	}
	log := b.Process.Log()
	require.Regexp(t, `segment.bytes.*8388608.*52428800`, log)
	require.Regexp(t, `min.cleanable.dirty.ratio.*the broker's default`, log)
	require.Equal(t, 2, strings.Count(log, "max.message.bytes"), "once for the announcements, and once for all tables")
	for _, f := range b.findings() {
		require.NotEqual(t, "topic", f.Check, "check wants what the policy refuses: %+v", f)
	}
}

func TestCheckValidatesReplication(t *testing.T) {
	b := managed(t, createT)
	b.Set("replication_factor", "3")
	require.Contains(t, b.finding("error", ".state and 3 others cannot be created").Fix, "replication_factor")
	require.Contains(t, b.Launch().Exits(1), "cannot be created")

	// To a pipeline that has run, too few brokers look like one that is restarting.
	b.Set("replication_factor", "1").Start().Sync().Stop()
	b.Set("replication_factor", "3").SQL(`CREATE TABLE late (id int PRIMARY KEY)`)
	b.finding("error", ".public.late cannot be created")
	b.Launch().AwaitLog("waiting for its topic table=public.late")
	require.False(t, b.Process.Exited())
}

func TestCheckValidatesACLs(t *testing.T) {
	b := managed(t, createT)
	name := "narrow" + b.Name
	b.Set("name", name)
	allow := func(acls *kadm.ACLBuilder, operations ...kadm.ACLOperation) {
		_, err := b.admin.CreateACLs(t.Context(), acls.Allow("User:"+testbed.ClientName).AllowHosts().ResourcePatternType(kadm.ACLPatternPrefixed).Operations(operations...))
		require.NoError(t, err)
	}
	allow(kadm.NewACLs().TransactionalIDs(name), kadm.OpWrite)
	allow(kadm.NewACLs().Topics(name+".state", name+".control", name+".schemas"), kadm.OpAll)
	allow(kadm.NewACLs().Topics(name+"."), kadm.OpDescribeConfigs, kadm.OpRead)
	b.Await("the broker has the ACLs", func() bool { return len(b.findings()) == 2 })
	require.Contains(t, b.finding("error", ".public.t cannot be created").Fix, "Create")
	b.finding("error", "lacks Write on topic "+name+".public.t")

	allow(kadm.NewACLs().Topics(name+"."), kadm.OpCreate, kadm.OpWrite)
	b.Await("check is clean", func() bool { return len(b.findings()) == 0 })
	b.Start()
}

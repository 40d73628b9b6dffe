// Package brokers_test runs pgcdc against what real Kafka clusters have: topic
// policies, quotas, ACLs, and topics that others made.
package brokers_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

func TestMain(m *testing.M) { rig.Main(m) }

const (
	createT = `CREATE TABLE t (id int PRIMARY KEY, n int, v text); INSERT INTO t VALUES (1, 1, 'a');`
	week    = "604800000"
)

// managedKafka has the production profile, and an administrator to run fixes as.
var managedKafka = rig.Shared(func() (*testbed.Kafka, error) {
	options := testbed.ProductionKafka()
	options.Security.Users["admin"] = testbed.Password
	options.Settings = map[string]string{"super.users": "User:ANONYMOUS;User:admin", "log.cleaner.backoff.ms": "200"}
	return rig.StartKafka(options)
})

// bench is a rig with an independent Kafka client that may do anything. Its
// methods take a topic's name without the pipeline's.
type bench struct {
	*rig.Rig
	client *kgo.Client
	admin  *kadm.Client
}

func managed(t *testing.T, scripts ...string) *bench {
	t.Parallel()
	testbed.SkipIfShort(t)
	cluster, err := managedKafka()
	require.NoError(t, err)
	return on(t, cluster, scripts...)
}

func on(t *testing.T, cluster *testbed.Kafka, scripts ...string) *bench {
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.DirectBrokers()...))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return &bench{rig.On(t, nil, cluster).SQL(scripts...), client, kadm.NewClient(client)}
}

func (b *bench) topic(name string) string { return b.Name + "." + name }

// partitions is 0 for a topic that does not exist. It bypasses the client's cache.
func (b *bench) partitions(name string) int {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: new(b.topic(name))}}
	response, err := request.RequestWith(b.T.Context(), b.client)
	require.NoError(b.T, err)
	return len(response.Topics[0].Partitions)
}

// create takes settings as name=value.
func (b *bench) create(name string, partitions int32, settings ...string) {
	configs := map[string]*string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		configs[key] = &value
	}
	_, err := b.admin.CreateTopic(b.T.Context(), partitions, 1, configs, b.topic(name))
	require.NoError(b.T, err)
	b.Await("the broker lists "+name, func() bool { return b.partitions(name) > 0 })
}

func (b *bench) delete(name string) {
	_, err := b.admin.DeleteTopic(b.T.Context(), b.topic(name))
	require.NoError(b.T, err)
	b.client.PurgeTopicsFromClient(b.topic(name))
	b.Await("the broker has deleted "+name, func() bool { return b.partitions(name) == 0 })
}

func (b *bench) set(name, setting, value string) {
	_, err := b.admin.AlterTopicConfigs(b.T.Context(), []kadm.AlterConfig{{Name: setting, Value: &value}}, b.topic(name))
	require.NoError(b.T, err)
	b.Await("the broker has the setting", func() bool { return b.settings(name)[setting] == value })
}

func (b *bench) settings(name string) map[string]string {
	described, err := b.admin.DescribeTopicConfigs(b.T.Context(), b.topic(name))
	require.NoError(b.T, err)
	require.NoError(b.T, described[0].Err)
	settings := map[string]string{}
	for _, c := range described[0].Configs {
		settings[c.Key] = c.MaybeValue()
	}
	return settings
}

func (b *bench) requireSettings(name string, settings ...string) {
	b.T.Helper()
	found := b.settings(name)
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		require.Equal(b.T, value, found[key], "%s of %s", key, name)
	}
}

type finding struct{ Severity, Check, Table, Cause, Fix string }

// findings runs pgcdc check, and leaves out the warning that every stock Postgres gives.
func (b *bench) findings() []finding {
	b.T.Helper()
	result := b.Try("check", "--json")
	var report struct{ Findings []finding }
	require.NoError(b.T, json.Unmarshal([]byte(result.Out), &report), result.Err)
	return slices.DeleteFunc(report.Findings, func(f finding) bool { return f.Check == "wal_limit" })
}

// finding requires that check has a finding whose cause contains some text.
func (b *bench) finding(severity, cause string) finding {
	b.T.Helper()
	found := b.findings()
	i := slices.IndexFunc(found, func(f finding) bool { return f.Severity == severity && strings.Contains(f.Cause, cause) })
	require.GreaterOrEqual(b.T, i, 0, "no %s says %q: %+v", severity, cause, found)
	return found[i]
}

func (b *bench) requireClean() {
	b.T.Helper()
	require.Empty(b.T, b.findings())
}

package brokers_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

func (b *bench) limit(quota string, bytesPerSecond float64) {
	entity := kadm.ClientQuotaEntity{{Type: "client-id", Name: new("pgcdc")}}
	altered, err := b.admin.AlterClientQuotas(b.T.Context(), []kadm.AlterClientQuotaEntry{{Entity: entity, Ops: []kadm.AlterClientQuotaOp{{Key: quota, Value: bytesPerSecond}}}})
	require.NoError(b.T, err)
	require.NoError(b.T, altered[0].Err)
	b.Await("the broker has the quota", func() bool {
		described, err := b.admin.DescribeClientQuotas(b.T.Context(), false, nil)
		require.NoError(b.T, err)
		return len(described) > 0 && slices.Contains(described[0].Values, kadm.ClientQuotaValue{Key: quota, Value: bytesPerSecond})
	})
}

// insertNoise adds a row that does not compress.
func insertNoise(id, bytes int) string {
	return fmt.Sprintf(`INSERT INTO t SELECT %d, string_agg(sha256((g + %[1]d * 1e7)::text::bytea), '') FROM generate_series(1, %d) g`, id, bytes/32)
}

func TestQuotasAreWaitedOut(t *testing.T) {
	t.Parallel()
	// A short window has the broker throttle after fewer bytes.
	cluster := rig.OwnKafka(t, testbed.KafkaOptions{Settings: map[string]string{"quota.window.num": rig.Scale("2", "11")}})
	b := on(t, cluster, `CREATE TABLE t (id int PRIMARY KEY, v bytea)`)
	b.Start().Sync()
	rows := rig.Scale(15, 100)
	for id := range rows {
		b.SQL(insertNoise(id, 20_000)).CatchUp()
	}
	b.limit("consumer_byte_rate", 100_000)
	result := b.Try("verify")
	require.Zero(t, result.Status, result.Out+result.Err)
	require.Contains(t, result.Err, "consumer_byte_rate")

	// The throttle outlasts a request's timeout, and in the short test a transaction's too.
	b.limit("producer_byte_rate", rig.Scale(10_000.0, 524_288))
	b.SQL(insertNoise(rows, rig.Scale(2_000_000, 25_000_000)))
	b.AwaitRunning("the large row is delivered", func() bool {
		require.Zero(t, b.Metric("pgcdc_recoveries_total"))
		return len(b.Records(b.topic("public.t"))) > rows
	})
	b.AwaitLog("producer_byte_rate")
	if rig.Long {
		require.Len(t, b.SQL(insertNoise(rows+1, 32)).Sync().Equal("public.t"), rows+2)
		require.Zero(t, b.Metric("pgcdc_recoveries_total"))
	}
}

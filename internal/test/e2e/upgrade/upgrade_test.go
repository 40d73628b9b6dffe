// Package upgrade has today's build go on from what an earlier one stored.
// testdata/README.md says how the samples were made.
package upgrade

import (
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
	"pgcdc/internal/test/testbed/audit"
)

const (
	name        = "upgrade"
	stateTopic  = name + ".state"
	spillFolder = "testdata/spill"
	bigRows     = 200
)

func TestMain(m *testing.M) { rig.Main(m) }

// newRig has servers of its own, because the samples fix the pipeline's name.
func newRig(t *testing.T) *rig.Rig {
	r := rig.Named(t, name, rig.OwnPostgres(t, testbed.PostgresOptions{}), rig.OwnKafka(t, testbed.KafkaOptions{}))
	return r.Configure(sample(t, "pgcdc.yaml")).SQL(sample(t, "tables.sql"))
}

func TestUpgrade(t *testing.T) {
	if *recordWith != "" && !t.Run("record", record) {
		return
	}
	r := newRig(t)
	restore(r)
	stored := map[string]int{}
	for _, s := range samples[recordSample](t, "records.jsonl") {
		stored[s.Topic]++
	}
	copied := stored[name+".public.big"]
	require.True(t, 0 < copied && copied < bigRows, "the samples must stop inside the copy, and have %d of its rows", copied)

	r.Start().Sync()
	for topic, count := range stored {
		if topic != name+".public.big" {
			assert.Len(t, r.Records(topic), count, "%s was complete, and must get no record", topic)
		}
	}
	require.Len(t, r.Equal("public.big"), bigRows, "the copy must go on from its stored range")

	requireSpillLoads(r)
	requireSameKeys(r)
}

// requireSpillLoads holds the stored export against the topics that it was made from.
func requireSpillLoads(r *rig.Rig) {
	const prefix = name + "-loaded"
	r.Run("load", spillFolder, "--prefix", prefix)
	rows := func(events []audit.Event) (rows []string) {
		events, _ = audit.Fold(events)
		for _, e := range events {
			// An export has NULL for a column that was added after the row's record.
			maps.DeleteFunc(e.After, func(_ string, value any) bool { return value == nil })
			rows = append(rows, fmt.Sprint(e.Key, e.After))
		}
		return rows
	}
	for _, table := range []string{"public.keys", "public.shaped", "public.keyless"} {
		loaded, err := r.Reader().Read(r.T.Context(), prefix+"."+table)
		require.NoError(r.T, err)
		require.NotEmpty(r.T, loaded, table)
		require.ElementsMatch(r.T, rows(r.Events(table)), rows(loaded), table)
	}
}

// requireSameKeys changes every row. Each change must replace the row's earlier
// record, which takes the same key bytes on the same partition.
func requireSameKeys(r *rig.Rig) {
	places := func(events []audit.Event) (places []string) {
		events, _ = audit.Fold(events)
		for _, e := range events {
			places = append(places, fmt.Sprintf("key %x on partition %d", e.RawKey, e.Partition))
		}
		return places
	}
	for table, options := range map[string][]audit.Option{
		"public.keys":    nil,
		"public.shaped":  {audit.Ignore("secret"), audit.Where("n > 0")},
		"public.keyless": nil,
		"public.big":     nil,
	} {
		before := r.Events(table)
		after := r.SQL(`UPDATE `+table+` SET n = n + 100 WHERE n > 0`).Sync().Equal(table, options...)
		require.ElementsMatch(r.T, places(before), places(after), table)
		require.Len(r.T, after, len(before)+len(places(before)), "%s must get one record for each row", table)
	}
}

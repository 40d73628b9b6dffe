package brokers_test

import (
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
)

const foreignCause = "holds another program's records"

var jsonValue = []byte(`{"id": 1, "note": "not pgcdc's"}`)

// debeziumValue is an insert in the layout of Debezium's Postgres connector, with Confluent's framing.
func debeziumValue(b *bench) []byte {
	codec, err := goavro.NewCodec(`{"type": "record", "name": "Envelope", "fields": [
		{"name": "before", "type": ["null", {"type": "record", "name": "Value", "fields": [{"name": "id", "type": "int"}]}]},
		{"name": "after", "type": ["null", "Value"]},
		{"name": "source", "type": {"type": "record", "name": "Source", "fields": [
			{"name": "version", "type": "string"}, {"name": "connector", "type": "string"}, {"name": "name", "type": "string"},
			{"name": "ts_ms", "type": "long"}, {"name": "snapshot", "type": ["null", "string"]}, {"name": "db", "type": "string"},
			{"name": "sequence", "type": ["null", "string"]}, {"name": "ts_us", "type": ["null", "long"]}, {"name": "ts_ns", "type": ["null", "long"]},
			{"name": "schema", "type": "string"}, {"name": "table", "type": "string"},
			{"name": "txId", "type": ["null", "long"]}, {"name": "lsn", "type": ["null", "long"]}, {"name": "xmin", "type": ["null", "long"]}]}},
		{"name": "transaction", "type": ["null", "string"]}, {"name": "op", "type": "string"},
		{"name": "ts_ms", "type": ["null", "long"]}, {"name": "ts_us", "type": ["null", "long"]}, {"name": "ts_ns", "type": ["null", "long"]}]}`)
	require.NoError(b.T, err)
	native, _, err := codec.NativeFromTextual([]byte(`{"before": null, "after": {"Value": {"id": 1}},
		"source": {"version": "3.4.0.Final", "connector": "postgresql", "name": "` + b.Name + `", "ts_ms": 1, "snapshot": {"string": "false"}, "db": "shop",
			"sequence": null, "ts_us": {"long": 1000}, "ts_ns": {"long": 1000000}, "schema": "public", "table": "t",
			"txId": {"long": 700}, "lsn": {"long": 27000000}, "xmin": null},
		"transaction": null, "op": "c", "ts_ms": {"long": 1}, "ts_us": {"long": 1000}, "ts_ns": {"long": 1000000}}`))
	require.NoError(b.T, err)
	value, err := codec.BinaryFromNative([]byte{0, 0, 0, 0, 2}, native)
	require.NoError(b.T, err)
	return value
}

func (b *bench) write(name string, value []byte) {
	require.NoError(b.T, b.client.ProduceSync(b.T.Context(), &kgo.Record{Topic: b.topic(name), Key: []byte("1"), Value: value}).FirstErr())
}

// occupy makes a topic with one record of another program.
func (b *bench) occupy(name string, value []byte) {
	b.create(name, 3, "cleanup.policy=compact")
	b.write(name, value)
}

func (b *bench) requireUntouched(name string) {
	b.T.Helper()
	require.Len(b.T, b.Records(b.topic(name)), 1, name)
}

func TestForeignTopicsKeepAPipelineFromStarting(t *testing.T) {
	b := managed(t, createT, `CREATE TABLE u (LIKE t INCLUDING ALL)`)
	b.Configure(`table: {u: {contract: {on_violation: dead-letter, fields: {id: {type: int64}}}}}`)
	foreign := map[string][]byte{"public.t": debeziumValue(b), "public.u": jsonValue, "schemas": jsonValue, "control": jsonValue, "dead-letters": jsonValue}
	for name, value := range foreign {
		b.occupy(name, value)
	}
	log := b.Launch().Exits(1)
	checked := b.Fails(1, "check")
	for name := range foreign {
		require.Contains(t, log, b.topic(name)+" "+foreignCause)
		require.Contains(t, checked, b.topic(name)+" "+foreignCause)
	}
	require.Zero(t, b.partitions("state"))
	require.Contains(t, b.Allow("drop --topics", b.Name).Run("drop", "--topics", "--yes"), "Keeping topic "+b.topic("schemas"))

	b.occupy("state", jsonValue)
	foreign["state"] = jsonValue
	for _, command := range [][]string{{"check"}, {"status"}, {"run", "--listen", "off"}, {"drop", "--topics", "--yes"}} {
		require.Contains(t, b.Fails(1, command...), b.topic("state")+" "+foreignCause)
	}
	for name := range foreign {
		b.requireUntouched(name)
	}
}

func TestForeignTopicHoldsUpOnlyItsTable(t *testing.T) {
	b := managed(t, createT, `CREATE TABLE moved (LIKE t INCLUDING ALL); CREATE TABLE taken (LIKE t INCLUDING ALL)`)
	b.Start().Sync()
	b.occupy("public.late", jsonValue)
	b.occupy("public.moved.v2", debeziumValue(b))
	b.SQL(`CREATE TABLE late (LIKE t INCLUDING ALL); ALTER TABLE moved ALTER n TYPE text`).Sync().Stop()
	b.delete("public.taken")
	b.occupy("public.taken", jsonValue)

	b.Start().SQL(`INSERT INTO late VALUES (1); INSERT INTO moved VALUES (1); INSERT INTO taken VALUES (1); INSERT INTO t VALUES (2)`).Sync().Equal("public.t")
	status := b.Fails(1, "status")
	for _, name := range []string{"public.late", "public.moved.v2", "public.taken"} {
		require.Contains(t, status, b.topic(name)+" "+foreignCause)
		b.requireUntouched(name)
	}
	require.Equal(t, "skipped", b.Table("public.late").Condition())
	require.Equal(t, "blocked", b.Table("public.taken").Condition())

	b.fix(b.finding("error", ".public.late "+foreignCause))
	b.finding("error", ".public.moved.v2 "+foreignCause)
	b.delete("public.moved.v2")
	_, err := b.admin.DeleteTopic(t.Context(), b.topic("public.taken"))
	require.NoError(t, err)
	for _, table := range []string{"public.late", "public.moved", "public.taken"} {
		b.AwaitRunning(table+" has healed", func() bool { return len(b.Table(table).Problems) == 0 })
		require.Len(t, b.Sync().Equal(table), 1)
	}
	require.Zero(t, b.Metric("pgcdc_recoveries_total"))
}

func TestDropKeepsATopicThatOthersWriteTo(t *testing.T) {
	b := managed(t, createT, `CREATE TABLE u (LIKE t INCLUDING ALL)`)
	b.Allow("drop --topics", b.Name).Start().Sync().Stop()
	b.write("public.t", jsonValue)
	b.finding("error", ".public.t "+foreignCause)
	require.Contains(t, b.Run("drop", "--topics", "--yes"), "Keeping topic "+b.topic("public.t"))
	require.Len(t, b.Records(b.topic("public.t")), 2)
	require.Zero(t, b.partitions("public.u"))
}

func TestTopicsOfAnEarlierPipelineAreNotForeign(t *testing.T) {
	b := managed(t, createT, `CREATE TABLE flat (LIKE t INCLUDING ALL); CREATE TABLE log (v text); ALTER TABLE log REPLICA IDENTITY FULL`)
	b.Configure(`table: {flat: {format: flat, contract: {on_violation: dead-letter, fields: {id: {type: int64}, n: {type: int64, required: true}}}}}`).Start().Sync()
	b.SQL(`INSERT INTO flat VALUES (1, 1), (2, 2), (3, NULL); DELETE FROM flat WHERE id = 1; UPDATE t SET id = 2, v = E'\x14postgresql'`,
		`INSERT INTO log VALUES ('a'); TRUNCATE log`).Sync()
	b.SQL(`UPDATE flat SET n = 3`).Run("dead-letters", "retry")
	b.Sync().Stop().SQL(`ALTER TABLE t ADD z int`)
	b.delete("state")
	before := len(b.Records(b.topic("public.t")))
	b.Start("--recover").Sync()
	require.Len(t, b.Records(b.topic("public.t")), before+1)
	b.requireClean()
}

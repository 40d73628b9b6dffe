package config

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/record"
)

// Running pipelines have stored these bytes, so the expected text must not change.
func TestProjectionIsAStoredFormat(t *testing.T) {
	c := mustLoad(t, `
table:
  listed:
    columns: [id, doc]
    where:
      - {column: a, eq: 1.10, ne: 2, lt: 3, le: 4, gt: 5, ge: 6, in: [x, "<y>"], not_in: [z], is_null: false}
      - {column: b, is_null: true}
    extract:
      city: {column: doc, path: [home, city], type: string}
    flatten:
      doc: {b: int64, a: bool}
    format: flat
    contract:
      strict: true
      on_violation: dead-letter
      fields:
        id: {type: int64, required: true}
        big: {type: int64, default: 9007199254740993}
        code: {type: string, default: 1.10}
  excluded:
    exclude_columns: [secret]
    contract: {}
    poll: {cursor: id, key: [id]}
`)
	for name, want := range map[string]string{
		"listed": `{"columns":["id","doc"],` +
			`"where":[{"column":"a","eq":"1.10","ne":"2","lt":"3","le":"4","gt":"5","ge":"6","in":["x","\u003cy\u003e"],"not_in":["z"],"is_null":false},` +
			`{"column":"b","is_null":true}],` +
			`"extract":{"city":{"column":"doc","path":["home","city"],"type":"string"}},` +
			`"flatten":{"doc":{"a":"bool","b":"int64"}},"format":"flat",` +
			`"contract":{"strict":true,"fields":{"big":{"type":"int64","default":9007199254740993},` +
			`"code":{"type":"string","default":"1.10"},"id":{"type":"int64","required":true}},"on_violation":"dead-letter"}}`,
		"excluded": `{"exclude_columns":["secret"],"format":"envelope","contract":{"on_violation":"stop"}}`,
		"plain":    `{"format":"envelope"}`,
	} {
		stored, err := json.Marshal(c.For(record.Table{Schema: "public", Name: name}).Projection)
		require.NoError(t, err)
		require.Equal(t, want, string(stored), name)

		var read Projection
		require.NoError(t, json.Unmarshal(stored, &read))
		again, err := json.Marshal(read)
		require.NoError(t, err)
		require.Equal(t, want, string(again), "%s, once read back", name)
	}
}

func TestEntriesApplyFromTheLeastSpecific(t *testing.T) {
	c := mustLoad(t, `
encoding: json
topic_config: {a: pipeline, b: pipeline}
table:
  sales.orders: {tombstones: true, mask: {iban: redact}, flat: {fields: []}}
  sales.ord*: {topic: narrow, exclude_columns: [pin]}
  '*.*': {topic: '{table}', tombstones: false, exclude_columns: ['*_hash'], mask: {phone: redact}, format: flat, flat: {fields: [op]}}
  sales.*: {topic: 'sales.{table}', topic_config: {b: sales}, encoding: avro}
`)
	orders := c.For(record.Table{Schema: "sales", Name: "orders"})
	require.Equal(t, "narrow", orders.Topic)
	require.Equal(t, "avro", orders.Encoding)
	require.True(t, *orders.Tombstones)
	require.Empty(t, orders.Flat.Fields)
	require.Equal(t, []string{"*_hash", "pin"}, orders.ExcludeColumns)
	require.Equal(t, map[string]string{"iban": "redact", "phone": "redact"}, orders.Mask)
	require.Equal(t, map[string]string{"a": "pipeline", "b": "sales"}, orders.TopicConfig)

	other := c.For(record.Table{Schema: "hr", Name: "orders"})
	require.Equal(t, "{table}", other.Topic)
	require.Equal(t, "json", other.Encoding)
	require.False(t, *other.Tombstones)
	require.Equal(t, []string{"op"}, other.Flat.Fields)
	require.Equal(t, []string{"*_hash"}, other.ExcludeColumns)
	require.Equal(t, map[string]string{"phone": "redact"}, other.Mask, "one table's settings leave no trace in another's")
	require.Equal(t, map[string]string{"a": "pipeline", "b": "pipeline"}, other.TopicConfig)
}

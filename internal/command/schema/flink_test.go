package schema_test

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/internal/command/schema"
	"pgcdc/internal/config"
	"pgcdc/record"
)

func orders(t *testing.T) *catalog.Version {
	t.Helper()
	fields, err := record.NewSchema([]record.Field{
		{Name: "id", Type: record.Int64},
		{Name: "key_id", Type: record.String, Refinement: record.Decimal, Scale: 2, Nullable: true},
		{Name: "a`b", Type: record.Int64, Refinement: record.Date, Array: true, Nullable: true},
		{Name: "at", Type: record.Timestamp, Refinement: record.Local, Nullable: true},
		{Name: "at_us", Type: record.Timestamp, Nullable: true},
	})
	require.NoError(t, err)
	return &catalog.Version{
		Table: record.Table{Schema: "public", Name: "order"}, Topic: "shop.public.order", Schema: fields,
		Key: []catalog.KeyField{{Field: "id", Column: "id"}}, Micros: true,
	}
}

func TestFlinkForms(t *testing.T) {
	cfg := config.Default()
	cfg.Kafka = []string{"a:9092", "b:9092"}
	envelope, flat, keyless := orders(t), orders(t), orders(t)
	flat.Flat, keyless.Key, keyless.Micros = true, nil, false
	want, err := os.ReadFile("testdata/forms.sql")
	require.NoError(t, err)
	assert.Equal(t, string(want), strings.Join([]string{schema.Flink(cfg, "", envelope), schema.Flink(cfg, "", flat), schema.Flink(cfg, "", keyless)}, "\n"))
}

func TestFlinkHoldsNoSecret(t *testing.T) {
	cfg := config.Default()
	cfg.Registry, cfg.RegistryAuth.Token = "https://me:hunter2@registry", "hunter2"
	cfg.KafkaSASL, cfg.KafkaTLS.Enabled = config.SASL{Mechanism: "scram-sha-512", User: "me", Password: "hunter2"}, true
	sql := schema.Flink(cfg, "https://registry", orders(t))
	assert.NotContains(t, sql, "hunter2")
	assert.Contains(t, sql, "'properties.security.protocol' = 'SASL_SSL'")
	assert.Contains(t, sql, "'value.avro-confluent.url' = 'https://registry'")
}

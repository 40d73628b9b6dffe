package record_test

import (
	"encoding/json"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/record"
)

var (
	id    = record.Field{Name: "id", Type: record.Int64}
	note  = record.Field{Name: "note", Type: record.String, Nullable: true}
	total = record.Field{Name: "total", Type: record.String, Refinement: record.Decimal, Scale: 2}
)

func schemaOf(t testing.TB, fields ...record.Field) *record.Schema {
	t.Helper()
	schema, err := record.NewSchema(fields)
	require.NoError(t, err)
	return schema
}

func TestBadSchemasAreRefusedAlsoFromJSON(t *testing.T) {
	for want, fields := range map[string][]record.Field{
		"field 1 has no name":          {id, {Type: record.Bool}},
		`two fields are named "id"`:    {id, note, id},
		"has no valid type":            {{Name: "a"}},
		"uuid does not refine int64":   {{Name: "a", Type: record.Int64, Refinement: record.UUID}},
		"cannot have scale 2":          {{Name: "a", Type: record.String, Scale: 2}},
		"cannot have scale 39":         {{Name: "a", Type: record.String, Refinement: record.Decimal, Scale: 39}},
		"date does not refine float64": {{Name: "a", Type: record.Float64, Refinement: record.Date}},
	} {
		_, err := record.NewSchema(fields)
		require.ErrorContains(t, err, want)
		text, err := json.Marshal(map[string]any{"fields": fields})
		require.NoError(t, err)
		require.ErrorContains(t, json.Unmarshal(text, new(record.Schema)), want)
	}
	require.ErrorContains(t, json.Unmarshal([]byte(`{"fields":[{"name":"a","type":"int"}]}`), new(record.Schema)), `unknown type "int"`)
}

func TestSchemaIsImmutable(t *testing.T) {
	fields := []record.Field{id, note}
	schema := schemaOf(t, fields...)
	fields[0].Name = "changed"
	schema.Fields()[1].Name = "changed"
	assert.Equal(t, []record.Field{id, note}, schema.Fields())
	assert.Equal(t, -1, schema.IndexOf("changed"))
}

func decodedSchema(t testing.TB, width int) *record.Schema {
	t.Helper()
	fields := make([]record.Field, width)
	for i := range fields {
		fields[i] = record.Field{Name: fmt.Sprint("c", i), Type: record.Int64}
	}
	text, err := json.Marshal(schemaOf(t, fields...))
	require.NoError(t, err)
	var decoded record.Schema
	require.NoError(t, json.Unmarshal(text, &decoded))
	return &decoded
}

func TestLookupAfterDecodingFromManyGoroutines(t *testing.T) {
	schema := decodedSchema(t, 1600)
	var readers sync.WaitGroup
	for range 16 {
		readers.Go(func() {
			for i := range schema.Len() {
				assert.Equal(t, i, schema.IndexOf(fmt.Sprint("c", i)))
			}
		})
	}
	readers.Wait()
	assert.Equal(t, -1, schema.IndexOf("C1"))
}

// The time of a lookup should be the same at every width.
func BenchmarkIndexOf(b *testing.B) {
	for _, width := range []int{16, 1600, 160_000} {
		b.Run(fmt.Sprint(width), func(b *testing.B) {
			schema, last := decodedSchema(b, width), fmt.Sprint("c", width-1)
			for b.Loop() {
				schema.IndexOf(last)
			}
		})
	}
}

func TestTablesAreQuotedOnlyWhereNeeded(t *testing.T) {
	odd := record.Table{Schema: "a.b", Name: `My "t"`}
	assert.Equal(t, `"a.b"."My ""t"""`, odd.String())
	plain := record.Table{Schema: "public", Name: "orders"}
	assert.Equal(t, "public.orders", plain.String())
	assert.Equal(t, `"public"."orders"`, plain.SQL())
	assert.Negative(t, odd.Compare(plain))
}

func FuzzSchemaJSON(f *testing.F) {
	f.Add(`{"fields":[{"name":"a","type":"string","nullable":true,"refinement":"decimal","scale":2,"array":true}]}`)
	f.Add(`{"fields":[null]}`)
	f.Add(`{}`)
	f.Fuzz(func(t *testing.T, text string) {
		var schema, again record.Schema
		if json.Unmarshal([]byte(text), &schema) != nil {
			return
		}
		written, err := json.Marshal(&schema)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(written, &again))
		require.True(t, schema.Equal(&again))
		for i, field := range schema.Fields() {
			require.Equal(t, i, again.IndexOf(field.Name))
		}
	})
}

package state_test

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/emit/registry"
	"pgcdc/internal/mapping"
	"pgcdc/internal/state"
	"pgcdc/internal/topics"
)

// stored reads a state that a pipeline wrote in format 1. The file must never
// change: every later release has to open it.
func stored(t testing.TB) map[string][]byte {
	t.Helper()
	text, err := os.ReadFile("testdata/format1.tsv")
	require.NoError(t, err)
	records := map[string][]byte{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "\t")
		records[key] = []byte(value)
	}
	return records
}

func TestFormat1OpensWhole(t *testing.T) {
	records := stored(t)
	opened, err := state.Parse(records)
	require.NoError(t, err)

	fresh, err := state.Parse(nil)
	require.NoError(t, err)
	fresh.Source, fresh.Checkpoint, fresh.Window, fresh.Schemas = opened.Source, opened.Checkpoint, opened.Window, opened.Schemas
	for _, table := range opened.Tables {
		fresh.Touch(table)
	}
	saved := map[string][]byte{}
	require.NoError(t, fresh.Save(func(key, value []byte) { saved[string(key)] = value }))
	require.ElementsMatch(t, slices.Collect(maps.Keys(records)), slices.Collect(maps.Keys(saved)))
	for key, value := range records {
		require.JSONEq(t, string(value), string(saved[key]), key)
	}
}

// Records already published under a version must keep their schema and its id.
func TestFormat1VersionsKeepTheirSchemas(t *testing.T) {
	opened, err := state.Parse(stored(t))
	require.NoError(t, err)
	tables, err := opened.Published()
	require.NoError(t, err)
	require.Len(t, tables, 4)
	for _, table := range tables {
		for _, v := range table.History {
			_, err := mapping.Compile(v)
			require.NoError(t, err)
			_, schema, err := topics.Layout(v).Schemas()
			require.NoError(t, err)
			require.True(t, slices.ContainsFunc(opened.Schemas, func(e registry.Entry) bool { return e.ID == v.ValueID && e.Schema == schema }), "%s v%d", v.Table, v.Number)
		}
	}
}

func TestOnlyChangesAreSaved(t *testing.T) {
	opened, err := state.Parse(stored(t))
	require.NoError(t, err)
	require.False(t, opened.Changed())
	opened.Touch(opened.Sorted()[0])
	var keys []string
	require.NoError(t, opened.Save(func(key, _ []byte) { keys = append(keys, string(key)) }))
	require.Equal(t, []string{"table/public.big", "checkpoint"}, keys)
}

func TestUnreadableStates(t *testing.T) {
	for cause, damage := range map[string]func(map[string][]byte){
		"upgrade pgcdc":                         func(r map[string][]byte) { r["source"] = []byte(`{"format": 3}`) },
		"checkpoint record is missing":          func(r map[string][]byte) { delete(r, "checkpoint") },
		"version 1 of public.orders is missing": func(r map[string][]byte) { delete(r, "version/public.orders/1") },
		`record "table/public.big"`:             func(r map[string][]byte) { r["table/public.big"] = []byte("{") },
	} {
		records := stored(t)
		damage(records)
		_, err := state.Parse(records)
		require.ErrorIs(t, err, state.ErrUnreadable)
		require.ErrorContains(t, err, cause)
	}
}

func FuzzParse(f *testing.F) {
	records := stored(f)
	for key, value := range records {
		f.Add(key, value)
	}
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		opened, err := state.Parse(map[string][]byte{"source": records["source"], "checkpoint": records["checkpoint"], key: value})
		if err != nil {
			require.ErrorIs(t, err, state.ErrUnreadable)
			return
		}
		for _, table := range opened.Sorted() {
			require.NotEmpty(t, table.Condition())
			for _, v := range table.History {
				_, _ = mapping.Compile(v)
				_, _ = topics.NewDecoder(table.History)
			}
		}
	})
}

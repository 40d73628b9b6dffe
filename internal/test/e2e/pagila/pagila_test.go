//go:build pagila

// Package pagila_test runs a sample database through the production profile.
package pagila_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/interop"
	"pgcdc/internal/test/rig"
)

func TestMain(m *testing.M) { rig.MainInProduction(m) }

// equalPagila requires that each row of each table arrived once, with the given operation.
func equalPagila(r *rig.Rig, op string) {
	require.Len(r.T, r.State().Tables, len(interop.PagilaTables))
	for _, table := range interop.PagilaTables {
		events := r.Equal("public." + table)
		require.NotEmpty(r.T, events, table)
		require.Len(r.T, events, rig.Query[int](r, "SELECT count(*) FROM "+table), table)
		for _, e := range events {
			require.Equal(r.T, op, e.Op, table)
		}
	}
}

func TestPagilaStreamed(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	interop.LoadPagila(r, "schema")
	r.Run("check")
	r.Start().Sync()
	interop.LoadPagila(r, "data")
	equalPagila(r.Sync(), "c")
	for _, table := range interop.PagilaTables {
		rows := interop.Python(r, r.Name+".public."+table)
		require.Equal(t, rig.Query[int](r, "SELECT count(*) FROM "+table), len(rows), table)
	}
}

func TestPagilaCopied(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	interop.LoadPagila(r, "schema")
	interop.LoadPagila(r, "data")
	equalPagila(r.Start().Sync(), "r")
	report := r.Run("verify")
	for _, table := range interop.PagilaTables {
		require.Contains(t, report, "public."+table)
	}
}

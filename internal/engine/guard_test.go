package engine

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/config"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/test/testbed"
	"pgcdc/slot"
)

func TestGuardStandsDownOnlyForAnotherProcess(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs Postgres")
	}
	server, err := testbed.StartPostgres(testbed.PostgresOptions{})
	require.NoError(t, err)
	defer server.Stop()
	ctx, cfg := t.Context(), config.Default()
	cfg.Name, cfg.Postgres = "shop", server.URL("postgres", "postgres")
	everything, err := config.ParsePattern("public.*")
	require.NoError(t, err)
	cfg.Tables = append(cfg.Tables, everything)
	db, err := postgres.Open(ctx, cfg)
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(ctx, `CREATE TABLE public.t (n int); CREATE PUBLICATION pgcdc_shop FOR TABLE public.t`)
	require.NoError(t, err)
	conn, err := postgres.Replicate(ctx, cfg)
	require.NoError(t, err)
	require.NoError(t, conn.Create(ctx, cfg.Slot()))
	stream, err := conn.Start(ctx, slot.Options{Slot: cfg.Slot(), Publication: "pgcdc_shop", Silence: time.Minute})
	require.NoError(t, err)
	defer stream.Close()

	for _, phase := range []sessionPhase{connecting, holding} {
		require.NoError(t, unpublishUnsafe(ctx, cfg, func() sessionPhase { return phase }))
		_, err = db.Exec(ctx, `UPDATE public.t SET n = 1`)
		require.Equal(t, phase == holding, err == nil, "%v", err)
	}
}

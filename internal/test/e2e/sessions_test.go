package e2e_test

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/source/postgres"
	"pgcdc/internal/test/rig"
)

// Parameters are sent in the order of a map, so one connection would prove little.
func TestSessionsOverrideTheSettingsOfTheUser(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(`DO $$ BEGIN IF current_setting('transaction_timeout', true) IS NOT NULL THEN
		ALTER ROLE CURRENT_USER SET transaction_timeout = '1h'; END IF; END $$`)
	settings, err := pgx.ParseConfig(r.URL() + "&timezone=Asia/Tokyo&intervalstyle=postgres")
	require.NoError(t, err)
	for range 20 {
		conn, err := pgx.ConnectConfig(t.Context(), postgres.Prepare(settings))
		require.NoError(t, err)
		var got string
		require.NoError(t, conn.QueryRow(t.Context(), `SELECT concat_ws(' ', current_setting('TimeZone'), current_setting('IntervalStyle'),
			coalesce(current_setting('transaction_timeout', true), '0'))`).Scan(&got))
		require.NoError(t, conn.Close(t.Context()))
		require.Equal(t, "UTC iso_8601 0", got)
	}
}

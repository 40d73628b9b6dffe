package testbed_test

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
)

func startPostgres(t *testing.T, options testbed.PostgresOptions) *testbed.Postgres {
	t.Helper()
	testbed.SkipIfShort(t)
	pg, err := testbed.StartPostgres(options)
	require.NoError(t, err)
	t.Cleanup(pg.Stop)
	return pg
}

// query runs statements on a new connection and returns the last one's first value.
func query(t *testing.T, url, sql string) string {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
	require.NoError(t, err)
	return string(results[len(results)-1].Rows[0][0])
}

func TestPostgresKeepsItsDataUntilStop(t *testing.T) {
	pg := startPostgres(t, testbed.PostgresOptions{Settings: map[string]string{"cluster_name": `it's \ here`}})
	url := pg.URL("postgres", "postgres")
	require.Equal(t, "logical", query(t, url, "SHOW wal_level"))
	require.Equal(t, `it's \ here`, query(t, url, "SHOW cluster_name"))
	require.Equal(t, fmt.Sprint(pg.Version()), query(t, url, "SELECT current_setting('server_version_num')::int / 10000"))
	require.FileExists(t, pg.Bin("pgbench"))

	query(t, url, "CREATE TABLE t AS SELECT 7 n; TABLE t")
	for _, mode := range []string{"immediate", "fast"} {
		require.NoError(t, pg.Shutdown(mode))
		_, err := pgx.Connect(t.Context(), url)
		require.Error(t, err)
		require.NoError(t, pg.Start())
		require.Equal(t, "7", query(t, url, "TABLE t"))
	}
	pg.Stop()
	require.NoDirExists(t, pg.Dir)
}

func TestPostgresReportsABadSetting(t *testing.T) {
	testbed.SkipIfShort(t)
	_, err := testbed.StartPostgres(testbed.PostgresOptions{Settings: map[string]string{"wal_level": "high"}})
	require.ErrorContains(t, err, `invalid value for parameter "wal_level"`)
}

func TestStandbyStreamsAndIsPromoted(t *testing.T) {
	primary := startPostgres(t, testbed.PostgresOptions{})
	standby, err := primary.StartStandby(testbed.PostgresOptions{Settings: map[string]string{"cluster_name": "twin"}})
	require.NoError(t, err)
	defer standby.Stop()

	url := standby.URL("postgres", "postgres")
	require.Equal(t, "t", query(t, url, "SELECT pg_is_in_recovery()"))
	query(t, primary.URL("postgres", "postgres"), "CREATE TABLE t AS SELECT 7 n; TABLE t")
	for query(t, url, "SELECT to_regclass('t') IS NULL") == "t" {
		query(t, url, "SELECT pg_sleep(0.02)")
	}
	require.NoError(t, standby.Promote())
	require.Equal(t, "8", query(t, url, "UPDATE t SET n = n + 1 RETURNING n"))
}

func TestPostgresVerifiesCertificates(t *testing.T) {
	certs, err := testbed.NewCertificates(t.TempDir())
	require.NoError(t, err)
	pg := startPostgres(t, testbed.PostgresOptions{TLS: certs, HBA: []string{"hostssl all pgcdc all cert"}})
	query(t, pg.URL("postgres", "postgres"), "CREATE ROLE pgcdc LOGIN; SELECT 1")

	url := fmt.Sprintf("postgres://pgcdc@%s/postgres?sslmode=verify-full&sslrootcert=%s", pg.Addr(), certs.CA)
	_, err = pgx.Connect(t.Context(), url)
	require.ErrorContains(t, err, "certificate")
	require.Equal(t, "pgcdc", query(t, url+"&sslcert="+certs.ClientCert+"&sslkey="+certs.ClientKey, "SELECT user"))
}

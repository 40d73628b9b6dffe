package slot

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
	"pgcdc/record/fault"
)

func requirePermanent(t *testing.T, err, cause error, inFix string) {
	t.Helper()
	require.ErrorIs(t, err, cause)
	require.True(t, fault.IsPermanent(err), "not permanent: %v", err)
	_, fix := fault.Split(err)
	require.Contains(t, fix, inFix)
}

func TestPoolerIsAPermanentError(t *testing.T) {
	const syntaxError = "42601"
	requirePermanent(t, explainPooler(&pgconn.PgError{Code: syntaxError}), ErrNotDirect, "direct connection")
}

func TestIncompletePublicationIsAPermanentError(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs Postgres")
	}
	server, err := testbed.StartPostgres(testbed.PostgresOptions{})
	require.NoError(t, err)
	t.Cleanup(server.Stop)
	require.NoError(t, server.Exec("postgres", `CREATE PUBLICATION p WITH (publish = 'insert')`))
	db, err := pgx.Connect(t.Context(), server.URL("postgres", "postgres"))
	require.NoError(t, err)
	defer db.Close(t.Context())

	_, err = Publication("p").Check(t.Context(), db)
	requirePermanent(t, err, ErrIncomplete, `ALTER PUBLICATION "p" SET`)
}

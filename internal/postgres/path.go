package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// rolePathKey is where a connection keeps the answer of [rolePath].
const rolePathKey = "role's search_path"

// rolePath is the search_path that the role would have without pgcdc's own. Only
// a login without that setting shows it: the server's files are closed to an
// ordinary role, and RESET goes back to what the login asked for.
func rolePath(ctx context.Context, conn *pgx.Conn) (path string, err error) {
	kept := conn.PgConn().CustomData()
	if path, ok := kept[rolePathKey].(string); ok {
		return path, nil
	}
	settings := conn.Config()
	delete(settings.RuntimeParams, "search_path")
	plain, err := pgx.ConnectConfig(ctx, settings)
	if err == nil {
		defer plain.Close(ctx)
		err = plain.QueryRow(ctx, "SHOW search_path", pgx.QueryExecModeExec).Scan(&path)
	}
	if err != nil {
		return "", fmt.Errorf("read the role's search_path: %w", err)
	}
	kept[rolePathKey] = path
	return path, nil
}

// forgetRolePath lets the next read see a path that was corrected after a failure.
func forgetRolePath(conn *pgx.Conn) { delete(conn.PgConn().CustomData(), rolePathKey) }

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
)

// PagilaTables are the tables of the sample database pagila, less the partitions of payment.
var PagilaTables = []string{
	"actor", "address", "category", "city", "country", "customer", "film", "film_actor",
	"film_category", "inventory", "language", "payment", "rental", "staff", "store",
}

// LoadPagila runs pagila's "schema" or "data" from the folder PAGILA_DIR, as the rig's role.
func LoadPagila(r *rig.Rig, part string) {
	r.T.Helper()
	script, err := os.ReadFile(filepath.Join(os.Getenv("PAGILA_DIR"), "pagila-"+part+".sql"))
	require.NoError(r.T, err, "PAGILA_DIR must be the folder that holds pagila's SQL files")
	r.Admin("ALTER SCHEMA public OWNER TO " + r.Name) // as the script expects
	psql := exec.CommandContext(r.T.Context(), r.Postgres.Bin("psql"), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", r.URL())
	psql.Stdin = strings.NewReader(strings.ReplaceAll(string(script), "OWNER TO postgres", "OWNER TO "+r.Name))
	output, err := psql.CombinedOutput()
	require.NoError(r.T, err, "%s", output)
}

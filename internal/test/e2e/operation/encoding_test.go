package operation_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

func TestCharacterThatUTF8Lacks(t *testing.T) {
	t.Parallel()
	server := rig.OwnPostgres(t, testbed.PostgresOptions{InitArgs: []string{"--encoding=WIN1252"}})
	r := rig.On(t, server, nil).SQL(createT, `INSERT INTO t VALUES (1, 0, E'copied\x81')`)
	followFix := func() {
		t.Helper()
		log := r.Process.Log()
		require.Contains(t, log, "cannot convert from the database's encoding to UTF-8")
		require.NotContains(t, log, "there is a gap")
		update := regexp.MustCompile(`UPDATE .* > 0;`).FindString(log)
		r.SQL(strings.NewReplacer("<table>", "t", "<column>", "v").Replace(update))
	}

	r.Start().AwaitLog("the copy then goes on")
	followFix()
	r.Sync().Equal("public.t")

	r.Stop().SQL(`INSERT INTO t VALUES (2, 0, E'streamed\x81')`, `DELETE FROM t WHERE id = 1`)
	require.Contains(t, r.Launch().Exits(1), "pgcdc run --recover")
	followFix()
	r.Launch("--recover").AwaitLog("recovering").Sync().Equal("public.t")
}

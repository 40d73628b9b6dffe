package commands_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
)

func TestControlCharactersInNamesAreEscaped(t *testing.T) {
	t.Parallel()
	const table, column, shown = "\"a\x1b[2J\nforged\\\"", "\"c\x1b\nforged\"", `public.U&"a\001B[2J\000Aforged\\"`
	r := rig.New(t).SQL(`CREATE TABLE ` + table + ` (id int, ` + column + ` int); INSERT INTO ` + table + ` VALUES (1, 1)`).Start().Sync()
	requireSafe := func(where, text string) {
		t.Helper()
		assert.NotContains(t, text, "\x1b", where)
		assert.NotContains(t, text, "\nforged", where)
		assert.Contains(t, strings.ReplaceAll(text, `\\`, `\`), `a\001B[2J\000Aforged`, where)
	}

	report := r.Run("check")
	requireSafe("check", report)
	_, fix, _ := strings.Cut(report, "fix: ALTER TABLE")
	fix, _, _ = strings.Cut(fix, ";")
	r.SQL("ALTER TABLE"+fix).Sync().Run("snapshot", shown)

	requireSafe("verify", r.Run("verify", shown))
	requireSafe("status", r.Run("status"))
	requireSafe("tail", r.Run("tail"))
	r.AwaitRunning("the table has metrics", func() bool {
		_, metrics := r.Get("/metrics")
		return strings.Contains(metrics, "forged")
	})
	_, metrics := r.Get("/metrics")
	requireSafe("the metrics", metrics)

	r.SQL(`ALTER TABLE ` + table + ` ALTER ` + column + ` TYPE text`).Sync()
	requireSafe("check, on a column", r.Fails(1, "check"))
	requireSafe("the log", r.Stop().Process.Log())
	r.Configure(`table: {'` + shown + `': {columns: [absent]}}`)
	requireSafe("an error", r.Launch().Exits(1))

	// Stored keys have the name as it is, since earlier releases wrote them so.
	var keys []string
	for _, record := range r.Records(r.Name + ".state") {
		keys = append(keys, string(record.Key))
	}
	require.Contains(t, keys, "table/public."+table)
	require.Equal(t, "public."+table+"/1", string(r.Records(r.Name + ".schemas")[0].Key))
}

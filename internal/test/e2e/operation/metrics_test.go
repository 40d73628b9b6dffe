package operation_test

import (
	"encoding/json"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"pgcdc/internal/test/rig"
)

var metricName = regexp.MustCompile(`\b(?:pgcdc|process|go)_[a-z_]+`)

func TestShippedFilesNameTheMetricsThatAreServed(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT).Start().Sync()
	r.SQL(`INSERT INTO t VALUES (1)`)
	r.AwaitRunning("the table is reported", func() bool { return r.Metric(`pgcdc_table_changes_total{table="public.t"}`) == 1 })
	r.AwaitRunning("the lag is known", func() bool { return r.Metric("pgcdc_lag_seconds") >= 0 })
	_, page := r.Get("/metrics")
	served := firstGroups(`(?m)^(\w+)`, page)

	for _, query := range slices.Concat(alertQueries(t), dashboardQueries(t)) {
		names := metricName.FindAllString(query, -1)
		require.NotEmpty(t, names, query)
		require.Subset(t, served, names, query)
	}

	manual := shipped(t, "docs/operation.md")
	require.ElementsMatch(t, firstGroups(`(?m)^(pgcdc_\w+)`, page), firstGroups("(?m)^\\| `(pgcdc_\\w+)", manual))
}

// firstGroups returns the distinct texts that a pattern's first group matches.
func firstGroups(pattern, text string) (groups []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		groups = append(groups, match[1])
	}
	slices.Sort(groups)
	return slices.Compact(groups)
}

func alertQueries(t *testing.T) (queries []string) {
	var file struct {
		Groups []struct{ Rules []struct{ Expr string } }
	}
	require.NoError(t, yaml.Unmarshal([]byte(shipped(t, "deploy/alerts.yml")), &file))
	for _, group := range file.Groups {
		for _, rule := range group.Rules {
			queries = append(queries, rule.Expr)
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

func dashboardQueries(t *testing.T) (queries []string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(shipped(t, "deploy/dashboard.json")), &dashboard))
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, target.Expr)
		}
	}
	require.NotEmpty(t, queries)
	return queries
}

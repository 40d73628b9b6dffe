package migration_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/store/state"
	"pgcdc/internal/test/sketch"
)

// Each case says what is known, with "was", and prints the decision for each sighting.
func TestPolicy(t *testing.T) {
	sketch.Run(t, "testdata/policy.txt", func(t *testing.T, lines []sketch.Line) (out []string) {
		policy, known := migration.PolicyOf(config.Default(), sketch.Name), &state.Table{}
		for _, line := range lines {
			switch line.Verb {
			case "on_breaking_change":
				policy.OnBreakingChange = line.Rest
			case "exclude_columns":
				policy.Settings.ExcludeColumns = strings.Fields(line.Rest)
			case "invalidated":
				known.Fingerprint, known.Forgotten = nil, line.Rest
			case "backfilling":
				known.Copy = &state.Copy{Repair: catalog.Everything(line.Rest), Parts: []*state.Part{{Extents: []catalog.Extent{{}}}}}
			case "streamed-partition":
				known.Leaves = map[uint32]state.Spans{99: {{From: 1}}}
			case "was":
				seen := sighting(t, line)
				d, err := policy.Decide(known, seen)
				require.NoError(t, err)
				d.Version.Topic = "shop.public.t"
				known.History, known.Fingerprint = append(known.History, d.Version), seen.Fingerprint
			default:
				out = append(out, describe(policy.Decide(known, sighting(t, line))))
			}
		}
		return out
	})
}

func sighting(t *testing.T, line sketch.Line) migration.Sighting {
	table := sketch.Table(t, line.Rest)
	seen := migration.Sighting{Shape: table.Shape, Fingerprint: &table.Fingerprint, EarlierRows: migration.RowsPresent}
	switch line.Verb {
	case "stream":
		seen.Fingerprint = nil
	case "empty":
		seen.EarlierRows = migration.RowsAbsent
	case "unwanted":
		seen.EarlierRows = migration.RowsUnwanted
	case "refused":
		seen.SchemaRefused = true
	default:
		require.Contains(t, []string{"was", "catalog"}, line.Verb)
	}
	return seen
}

func describe(d migration.Decision, err error) string {
	if err != nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		return cause
	}
	text := fmt.Sprintf("%s (%s)", d.Action, d.Difference.Class)
	for _, part := range []struct {
		applies bool
		words   string
	}{
		{d.Action == migration.NewTopic, fmt.Sprint(", generation ", d.Version.Generation)},
		{d.Fix != "", ": " + d.Fix},
		{d.Urgent, ", urgent"},
		{d.Repair.All, ", every row"},
		{len(d.Repair.Leaves) > 0, fmt.Sprint(", partitions ", d.Repair.Leaves)},
		{d.Repair.Prune && !d.Repair.All, ", sweep"},
		{d.Repair.Needed(), ": " + d.Repair.Reason},
		{d.SweepIfUsed, ", sweep if used"},
	} {
		if part.applies {
			text += part.words
		}
	}
	return text
}

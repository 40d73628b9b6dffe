package schema

import (
	"fmt"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/internal/command/screen"
	"pgcdc/internal/store/topics"
)

var classColors = map[catalog.Class]screen.Color{
	catalog.Unchanged: screen.Plain, catalog.Absorbed: screen.Green, catalog.Compatible: screen.Yellow, catalog.Breaking: screen.Red,
}

// HistoryText lists a table's versions, with a line for each change.
func HistoryText(p screen.Palette, h catalog.History) string {
	rows := [][]string{{"VERSION", "SINCE", "LSN", "TOPIC", p.Paint(screen.Plain, "CLASS"), "CHANGES"}}
	for _, v := range h {
		a := Describe(h, v)
		class, changes := string(a.Class), []string{}
		for _, edit := range a.Edits {
			changes = append(changes, screen.Safe(edit.String()))
		}
		if len(changes) == 0 {
			class, changes = "first", []string{screen.Count(len(a.Columns), "field")}
		}
		rows = append(rows, []string{
			fmt.Sprint("v", v.Number), screen.Time(v.Time), v.Position.Commit.String(), v.Topic, p.Paint(classColors[a.Class], class), changes[0],
		})
		for _, change := range changes[1:] {
			rows = append(rows, []string{"", "", "", "", p.Paint(screen.Plain, ""), change})
		}
	}
	return screen.Columns(rows)
}

// versionText lists a version's fields.
func versionText(a topics.Announcement) string {
	rows := [][]string{{"FIELD", "PUBLISHED AS", "IN POSTGRES", ""}}
	for _, c := range a.Columns {
		source, note := c.Postgres, ""
		if source == "" {
			source = "(derived)"
		}
		if slices.Contains(a.Key, c.Name) {
			note = "key"
		} else if c.NotNull {
			note = "not null"
		}
		rows = append(rows, []string{screen.Safe(c.Name), c.Type, screen.Safe(source), note})
	}
	return fmt.Sprintf("%s v%d, since %s at %s\non topic %s, with schema id %d\n\n%s",
		screen.Safe(a.Table), a.Version, screen.Time(a.Time), a.Position.Commit, a.Topic, a.SchemaID, screen.Columns(rows))
}

var readers = map[catalog.Compatibility]string{
	catalog.Full:     "each schema reads the other's records",
	catalog.Backward: "the second schema reads the first's records, but not the reverse",
	catalog.Forward:  "the first schema reads the second's records, but not the reverse",
	catalog.None:     "neither schema reads the other's records",
}

// DiffText explains the difference between two versions.
func DiffText(p screen.Palette, from, to *catalog.Version, d catalog.Difference) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s v%d to v%d: %s\n", screen.Safe(to.Table.String()), from.Number, to.Number, p.Paint(classColors[d.Class], string(d.Class)))
	if len(d.Edits) == 0 {
		return text.String()
	}
	var rows [][]string
	for _, edit := range d.Edits {
		rows = append(rows, []string{"  " + p.Paint(classColors[edit.Class], string(edit.Class)), screen.Safe(edit.String())})
	}
	fmt.Fprintf(&text, "\n%s\nCompatibility: %s (%s)\n", screen.Columns(rows), d.Compatibility, readers[d.Compatibility])
	if from.Topic != to.Topic {
		fmt.Fprintf(&text, "Topic: %s to %s\n", from.Topic, to.Topic)
	}
	return text.String()
}

package mapping_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/record"
)

// TestScripts runs the files in testdata. Blank lines separate their steps. A step is
// a command, its input, a line ---- and the expected output; # starts a comment.
//
//	reset        starts again with no settings and no versions
//	settings     takes the table's entry in the config file
//	table        takes a column on each line, as "number name type [key]", and makes the next version
//	rows         takes changes such as "c 1|a", "u 1|a -> 1|b" and "d key 1|NULL", and maps them
//	withheld N   lists the fields of version N that the present settings leave out
//	denied C...  lists the problems of a role that may not read those columns, or with * any
func TestScripts(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			text, err := os.ReadFile(path)
			require.NoError(t, err)
			s, line := &script{t: t}, 1
			for step := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
				input, want, _ := strings.Cut(step, "\n----\n")
				lines := slices.DeleteFunc(strings.Split(input, "\n"), func(l string) bool { return strings.HasPrefix(l, "#") })
				got := s.run(strings.Fields(lines[0]), lines[1:])
				assert.Equal(t, want, strings.Join(got, "\n"), "%s:%d", path, line)
				line += strings.Count(step, "\n") + 2
			}
		})
	}
}

var table = record.Table{Schema: "public", Name: "t"}

var types = map[string]uint32{
	"bigint": pgtype.Int8OID, "text": pgtype.TextOID, "boolean": pgtype.BoolOID, "jsonb": pgtype.JSONBOID,
	"numeric": pgtype.NumericOID, "date": pgtype.DateOID,
}

type script struct {
	t        *testing.T
	settings mapping.Settings
	poll     *config.Poll
	history  catalog.History
}

func (s *script) run(command, input []string) (output []string) {
	switch command[0] {
	case "reset":
		*s = script{t: s.t}
	case "settings":
		s.load(input)
	case "table":
		return s.plan(input)
	case "rows":
		return s.apply(input)
	case "withheld":
		return s.withheld(s.history.Number(s.number(command[1])))
	case "denied":
		return s.denied(command[1:])
	default:
		s.t.Fatalf("unknown command %q", command[0])
	}
	return nil
}

func (s *script) number(text string) int {
	n, err := strconv.Atoi(text)
	require.NoError(s.t, err)
	return n
}

func (s *script) load(entry []string) {
	path := filepath.Join(s.t.TempDir(), "pgcdc.yaml")
	require.NoError(s.t, os.WriteFile(path, []byte("table:\n  t:\n    "+strings.Join(entry, "\n    ")), 0o600))
	flags := pflag.NewFlagSet("test", pflag.ContinueOnError)
	config.Flags(flags)
	require.NoError(s.t, flags.Set("config", path))
	cfg, err := config.Load(flags)
	require.NoError(s.t, err)
	s.settings, s.poll = mapping.SettingsOf(cfg, table), cfg.For(table).Poll
}

// plan keeps the latest version's columns if it is given none.
func (s *script) plan(columns []string) (output []string) {
	previous := s.history.Latest()
	shape := catalog.Shape{OID: 16384}
	if len(columns) == 0 {
		shape = previous.Shape
	}
	for _, line := range columns {
		words := strings.Fields(line)
		oid := types[words[2]]
		require.NotZero(s.t, oid, line)
		isKey := slices.Contains(words[3:], "key")
		shape.Columns = append(shape.Columns, catalog.Column{
			Number: int16(s.number(words[0])), Name: words[1], NotNull: isKey,
			Type: catalog.Type{OID: oid, Base: oid, Modifier: -1, BaseModifier: -1, Name: words[2], Cast: words[2]},
		})
		if isKey {
			shape.Key = append(shape.Key, words[1])
		}
	}
	v, _, err := s.settings.Plan(table, s.history, shape)
	if err != nil {
		return []string{err.Error()}
	}
	v.Topic = "shop.public.t"
	s.history = append(s.history, v)

	var fields []string
	for _, f := range v.Schema.Fields() {
		if former := v.Aliases[f.Name]; former != nil {
			f.Name += " (was " + strings.Join(former, ", ") + ")"
		}
		fields = append(fields, f.Name)
	}
	output = []string{fmt.Sprintf("v%d: %s", v.Number, strings.Join(fields, ", "))}
	for _, violation := range v.Violations {
		output = append(output, "violation: "+violation)
	}
	if previous != nil && mapping.Outdates(previous, v) {
		output = append(output, "outdates earlier records")
	}
	return output
}

// apply compiles the mapping from the stored version, as a restarted pipeline does.
func (s *script) apply(lines []string) (output []string) {
	m, err := mapping.Compile(s.history.Latest())
	require.NoError(s.t, err)
	batch := m.Target.Prepare(&record.Batch{})
	var changes []record.Change
	for _, line := range lines {
		changes = append(changes, s.change(m, batch, line))
	}
	published, err := m.Apply(changes, func(c *record.Change, reasons []string) (bool, error) {
		output = append(output, fmt.Sprintf("rejected %s: %s", format(c), strings.Join(reasons, "; ")))
		if m.OnViolation == config.Stop {
			return false, errors.New("stopped")
		}
		return m.OnViolation == config.Log, nil
	})
	for i := range published {
		output = append(output, format(&published[i]))
	}
	if err != nil {
		output = append(output, err.Error())
	}
	return output
}

func (s *script) change(m *mapping.Mapping, batch *record.Batch, line string) (c record.Change) {
	op, rows, _ := strings.Cut(line, " ")
	require.NoError(s.t, c.Op.UnmarshalText([]byte(op)))
	rows, c.KeyOnly = strings.CutPrefix(rows, "key ")
	before, after, both := strings.Cut(rows, " -> ")
	switch {
	case both:
		c.Before, c.After = s.row(m, batch, before), s.row(m, batch, after)
	case c.Op == record.Delete:
		c.Before = s.row(m, batch, rows)
	case c.Op != record.Truncate:
		c.After = s.row(m, batch, rows)
	}
	return c
}

// row takes a value for each of the table's columns, and decodes those that the mapping reads.
func (s *script) row(m *mapping.Mapping, batch *record.Batch, text string) record.Row {
	texts, columns := strings.Split(text, "|"), m.Version.Shape.Columns
	require.Len(s.t, texts, len(columns), text)
	var values [][]byte
	for i, c := range columns {
		switch {
		case m.Target.Schema().IndexOf(c.Name) < 0:
		case texts[i] == "NULL":
			values = append(values, nil)
		default:
			values = append(values, []byte(texts[i]))
		}
	}
	row, err := m.Target.Row(batch, values)
	require.NoError(s.t, err)
	return row
}

func format(c *record.Change) string {
	var rows []string
	for _, row := range []record.Row{c.Before, c.After} {
		var texts []string
		for i, cell := range row.Cells() {
			texts = append(texts, row.Schema().Field(i).Text(cell))
		}
		if row.Exists() {
			rows = append(rows, strings.Join(texts, "|"))
		}
	}
	op := c.Op.String()
	if c.KeyOnly {
		op += " key"
	}
	return strings.TrimSpace(op + " " + strings.Join(rows, " -> "))
}

func (s *script) withheld(v *catalog.Version) (output []string) {
	fields, err := s.settings.Withheld(s.history, v)
	if err != nil {
		return []string{err.Error()}
	}
	for _, i := range fields {
		output = append(output, v.Schema.Field(i).Name)
	}
	return orNone(output)
}

func (s *script) denied(columns []string) (output []string) {
	t := &catalog.Table{Name: table, Access: catalog.Access{Role: "cdc", Table: "public.t", Denied: columns}}
	t.Shape = s.history.Latest().Shape
	if columns[0] == "*" {
		t.Access.None, t.Access.Denied = true, nil
		for _, c := range t.Shape.Columns {
			t.Access.Denied = append(t.Access.Denied, c.Name)
		}
	}
	for _, p := range s.settings.AccessProblems(t, s.history, s.poll) {
		output = append(output, p.Error())
	}
	return orNone(output)
}

func orNone(lines []string) []string {
	if len(lines) == 0 {
		return []string{"none"}
	}
	return lines
}

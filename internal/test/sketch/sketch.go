// Package sketch lets tests without a server write tables and cases as text.
package sketch

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/record"
)

// Name is that of every sketched table.
var Name = record.Table{Schema: "public", Name: "t"}

var types = map[string]uint32{"int": pgtype.Int4OID, "bigint": pgtype.Int8OID, "text": pgtype.TextOID}

// Table reads a table as the catalog would describe it, from words such as
// "id:int* n:text partition=7". A star marks a column of the key, and "-" a dropped
// column. The other words are oid=N, partition=N and rewritten, and for the column
// before them collated and default, which gives old rows a value.
func Table(t testing.TB, text string) *catalog.Table {
	t.Helper()
	table := &catalog.Table{Name: Name, Fingerprint: catalog.Fingerprint{Membership: 1, Shape: catalog.Shape{OID: 1}}}
	store := catalog.Store{OID: 1, File: 1}
	var leaves []uint32
	for word := range strings.FieldsSeq(text) {
		name, value, _ := strings.Cut(strings.Replace(word, "=", ":", 1), ":")
		number, _ := strconv.Atoi(value)
		switch name {
		case "-":
			table.Attributes++
		case "oid":
			table.Shape.OID = uint32(number)
		case "partition":
			leaves = append(leaves, uint32(number))
		case "default":
			store.Attributes[len(store.Attributes)-1].Missing = true
		case "collated":
			table.Shape.Columns[len(table.Shape.Columns)-1].Collation = 950
		case "rewritten":
			store.File, store.Attributes[0].Xmin = 2, 2
		default:
			table.Attributes++
			addColumn(t, &table.Shape, name, value, int16(table.Attributes))
			store.Attributes = append(store.Attributes, catalog.Attribute{Number: int16(table.Attributes)})
		}
	}
	table.Shape.FullIdentity = len(table.Shape.Key) == 0
	table.Partitioned = len(leaves) > 0
	if !table.Partitioned {
		leaves = []uint32{table.Shape.OID}
	}
	for _, oid := range leaves {
		store.OID = oid
		table.Stores = append(table.Stores, store)
	}
	return table
}

func addColumn(t testing.TB, shape *catalog.Shape, name, typeName string, number int16) {
	typeName, inKey := strings.CutSuffix(typeName, "*")
	oid := types[typeName]
	require.NotZero(t, oid, "no type %q", typeName)
	shape.Columns = append(shape.Columns, catalog.Column{Name: name, Number: number, Type: catalog.Type{OID: oid, Base: oid, Name: typeName}})
	if inKey {
		shape.Key = append(shape.Key, name)
	}
}

// Line is one command of a case.
type Line struct{ Verb, Rest string }

// Run runs the cases of a file. Each is a title after "# ", commands, a line of
// dashes, and what run must return. A blank line ends it.
func Run(t *testing.T, path string, run func(t *testing.T, lines []Line) []string) {
	t.Helper()
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for block := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
		input, want, ok := strings.Cut(block, "\n----\n")
		require.True(t, ok, "no line of dashes in:\n%s", block)
		title, commands, _ := strings.Cut(input, "\n")
		var lines []Line
		for line := range strings.SplitSeq(commands, "\n") {
			verb, rest, _ := strings.Cut(line, " ")
			lines = append(lines, Line{verb, rest})
		}
		t.Run(strings.TrimPrefix(title, "# "), func(t *testing.T) { require.Equal(t, want, strings.Join(run(t, lines), "\n")) })
	}
}

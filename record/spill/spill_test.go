package spill

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/record"
)

// everyType has each kind of field, alone and as an array.
func everyType(t testing.TB) *record.Schema {
	t.Helper()
	var fields []record.Field
	for _, f := range []record.Field{
		{Type: record.Int64},
		{Type: record.Float64},
		{Type: record.Bool},
		{Type: record.String},
		{Type: record.Bytes},
		{Type: record.JSON},
		{Type: record.Timestamp},
		{Type: record.Timestamp, Refinement: record.Local},
		{Type: record.Int64, Refinement: record.Date},
		{Type: record.Int64, Refinement: record.Time},
		{Type: record.String, Refinement: record.Decimal, Scale: 2},
		{Type: record.String, Refinement: record.UUID},
	} {
		for _, f.Array = range []bool{false, true} {
			f.Name, f.Nullable = f.TypeName()+` "é"`, true
			fields = append(fields, f)
		}
	}
	schema, err := record.NewSchema(fields)
	require.NoError(t, err)
	return schema
}

type generator struct{ *rand.Rand }

func oneOf[T any](g generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g generator) int() int64 {
	return oneOf(g, int64(g.Uint64())>>g.IntN(64), math.MinInt64, math.MaxInt64, 1<<53+1, firstDay*day-1, firstDay*day, endDay*day-1, endDay*day)
}

func (g generator) value(f record.Field) record.Cell {
	text := func(choices ...string) record.Cell { return record.BytesCell([]byte(oneOf(g, choices...))) }
	switch {
	case f.Array:
		var list []byte
		for range g.IntN(4) {
			list = record.AppendElement(list, g.sent(f.Element()))
		}
		return record.BytesCell(list)
	case f.Refinement == record.Date:
		return record.IntCell(oneOf(g, int64(int32(g.Uint32()))>>g.IntN(32), firstDay-1, firstDay, endDay-1, endDay))
	case f.Refinement == record.Time:
		return record.IntCell(oneOf(g, g.Int64N(day), 0, day-1))
	case f.Refinement == record.Decimal:
		return text("0.00", "-19.90", "999999999999999999999999999999999999.99")
	case f.Refinement == record.UUID:
		return text("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
	case f.Type == record.Float64:
		return record.FloatCell(oneOf(g, math.Float64frombits(uint64(g.int())), math.NaN(), math.Inf(1), math.Inf(-1), math.Copysign(0, -1), 0.1))
	case f.Type == record.Bool:
		return record.BoolCell(g.IntN(2) == 0)
	case f.Type == record.String:
		return text("", "null", "a,b]}:", "\x00\n\t\"\\", "é😀\u2028\ufffd", `\`)
	case f.Type == record.Bytes:
		return text("", "\xff\x00\xfe")
	case f.Type == record.JSON:
		return text("null", `"null"`, "{ \"b\": 1.0,\n \"b\": \"\\ud800<\" }", "12345678901234567890123")
	}
	return record.IntCell(g.int())
}

func (g generator) sent(f record.Field) record.Cell {
	c := oneOf(g, g.value(f), g.value(f), record.NullCell())
	if g.IntN(8) == 0 && len(c.Bytes()) == 0 {
		return c.WithExact([]byte(oneOf(g, "infinity", `{{"a"}}`, "")))
	}
	return c
}

func (g generator) row(b *record.Batch) record.Row {
	row := b.NewRow()
	for i, f := range b.Schema.Fields() {
		row.Cells()[i] = oneOf(g, g.sent(f), g.sent(f), g.sent(f), g.sent(f).AsReread(), record.Cell{}, record.Cell{}.AsReread())
	}
	return row
}

func (g generator) batch(schema *record.Schema) *record.Batch {
	b := &record.Batch{Table: oneOf(g, orders, record.Table{Schema: "../a", Name: "B\n\"c"}), Version: g.IntN(3), Schema: schema}
	for range g.IntN(8) {
		c := record.Change{Op: oneOf(g, record.Read, record.Create, record.Update, record.Delete, record.Truncate)}
		c.Position = record.Position{Commit: record.LSN(g.int()), Ordinal: g.Int64()}
		c.LSN, c.XID, c.CommitTime = record.LSN(g.int()), g.Uint32(), g.int()
		if c.Op == record.Delete || c.Op == record.Update && g.IntN(2) == 0 {
			c.Before, c.KeyOnly = g.row(b), g.IntN(2) == 0
		}
		if c.Op != record.Delete && c.Op != record.Truncate {
			c.After = g.row(b)
		}
		b.Changes = append(b.Changes, c)
	}
	return b
}

var orders = record.Table{Schema: "public", Name: "orders"}

// dump spells every bit of each change, without the codec.
func dump(b *record.Batch) (changes []string) {
	for _, c := range b.Changes {
		changes = append(changes, fmt.Sprint(b.Table, b.Version, c.Origin, c.Op, c.KeyOnly,
			c.Before.Exists(), c.Before.Cells(), c.After.Exists(), c.After.Cells()))
	}
	return changes
}

func readAll(t *testing.T, r *Reader) (changes []string) {
	t.Helper()
	var kept []*record.Batch
	for b, err := range r.Batches() {
		require.NoError(t, err)
		kept = append(kept, b)
	}
	for _, b := range kept {
		changes = append(changes, dump(b)...)
	}
	return changes
}

func TestEveryCellSurvivesInOrder(t *testing.T) {
	g, schema, dir := generator{rand.New(rand.NewPCG(5, 5))}, everyType(t), t.TempDir()
	w, err := Create(dir)
	require.NoError(t, err)
	w.fileSize = 100_000
	var want []string
	var positions []record.Position
	for range 300 {
		b := g.batch(schema)
		require.NoError(t, w.Write(b))
		want = append(want, dump(b)...)
		for _, c := range b.Changes {
			positions = append(positions, c.Position)
		}
	}
	require.NoError(t, w.Close(nil))

	r, err := Open(dir)
	require.NoError(t, err)
	got := readAll(t, r)
	require.Len(t, got, len(want))
	for i := range want {
		require.Equal(t, want[i], got[i])
	}
	assert.Greater(t, len(r.Manifest.Files), 3)
	assert.Len(t, r.Manifest.Versions, 6)
	assert.Equal(t, slices.MinFunc(positions, record.Position.Compare), r.Manifest.First)
	assert.Equal(t, slices.MaxFunc(positions, record.Position.Compare), r.Manifest.Last)
	for _, err := range r.Batches() {
		require.NoError(t, err)
		break // must not panic by yielding again
	}
}

// numbered is a batch of rows with the ids 1 to n.
func numbered(t testing.TB, table record.Table, n int) *record.Batch {
	t.Helper()
	schema, err := record.NewSchema([]record.Field{{Name: "id", Type: record.Int64}})
	require.NoError(t, err)
	b := &record.Batch{Table: table, Version: 1, Schema: schema}
	for i := range int64(n) {
		row := b.NewRow()
		row.Cells()[0] = record.IntCell(i + 1)
		b.Changes = append(b.Changes, record.Change{Op: record.Create, After: row})
	}
	return b
}

func names(t *testing.T, dir string) (found []string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		info, err := entry.Info()
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode())
		found = append(found, entry.Name())
	}
	return found
}

func TestAThousandTablesShareAFileAndKeepTheirMetadata(t *testing.T) {
	dir, metadata := t.TempDir(), json.RawMessage(`{"z":9007199254740993,"a":["<","\u003c"]}`)
	w, err := Create(dir)
	require.NoError(t, err)
	for i := range 1000 {
		require.NoError(t, w.Write(numbered(t, record.Table{Schema: "s", Name: fmt.Sprint("t", i)}, 1)))
	}
	empty := Version{Table: orders, Version: 1, Schema: numbered(t, orders, 0).Schema, Key: []string{"id"}, Metadata: metadata}
	require.NoError(t, w.Describe(empty))
	assert.Equal(t, []string{"000001.jsonl.gz.partial"}, names(t, dir))
	require.NoError(t, w.Close(metadata))
	w.Abort()
	assert.Equal(t, []string{"000001.jsonl.gz", "manifest.json"}, names(t, dir))

	r, err := Open(dir)
	require.NoError(t, err)
	assert.Len(t, readAll(t, r), 1000)
	assert.Equal(t, metadata, r.Manifest.Metadata)
	assert.Equal(t, &empty, r.Version(orders, 1))
}

func TestAbortLeavesNothing(t *testing.T) {
	existing := t.TempDir()
	for _, dir := range []string{existing, filepath.Join(existing, "new")} {
		w, err := Create(dir)
		require.NoError(t, err)
		w.fileSize = 500
		require.NoError(t, w.Write(numbered(t, orders, 10)))
		_, err = Create(dir)
		require.ErrorContains(t, err, "not empty")
		_, err = Open(dir)
		require.ErrorContains(t, err, "never finished")
		w.Abort()
		assert.Empty(t, names(t, existing))
		require.Error(t, w.Close(nil))
	}
}

func TestWriterRefusesWhatItCouldNotGiveBack(t *testing.T) {
	w, err := Create(t.TempDir())
	require.NoError(t, err)
	defer w.Abort()
	b := numbered(t, orders, 2)
	require.NoError(t, w.Write(b))
	require.ErrorContains(t, w.Write(&record.Batch{Table: orders, Version: 1, Schema: everyType(t)}), "another schema")
	require.ErrorContains(t, w.Describe(Version{Table: orders, Version: 1, Schema: b.Schema, Key: []string{"x"}}), `no field "x"`)
	b.Changes[1].After.Cells()[0] = record.NullCell()
	require.ErrorContains(t, w.Write(b), `row 1: column "id"`)
	b.Changes[1].After.Cells()[0] = record.NullCell().WithExact([]byte{0xff})
	require.ErrorContains(t, w.Write(b), "not UTF-8")
	require.Error(t, w.Close(nil), "half of the batch is written")
}

func FuzzLine(f *testing.F) {
	g, schema := generator{rand.New(rand.NewPCG(6, 6))}, everyType(f)
	e := newEncoder(versionID{}, schema, 0)
	for range 4 {
		for _, c := range g.batch(schema).Changes {
			text, err := e.appendLine(nil, &c)
			require.NoError(f, err)
			f.Add(text)
		}
	}
	f.Add([]byte(`{ "op" : "c", "after" : { "int64[] \"é\"" : [ 1 , {"value":null} ] } }`))
	decode := func(text []byte) (*record.Batch, error) {
		var l line
		if err := l.parse(text); err != nil {
			return nil, err
		}
		b := &record.Batch{Schema: schema}
		return b, l.appendTo(b)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		text, _, _ = bytes.Cut(text, []byte("\n"))
		b, err := decode(text)
		if err != nil {
			return
		}
		text, err = e.appendLine(nil, &b.Changes[0])
		require.NoError(t, err)
		again, err := decode(text)
		require.NoError(t, err)
		require.Equal(t, dump(b), dump(again))
	})
}

func BenchmarkWriteAndRead(b *testing.B) {
	batch, dir := numbered(b, orders, 1000), b.TempDir()
	w, err := Create(dir)
	require.NoError(b, err)
	for range b.N/1000 + 1 {
		require.NoError(b, w.Write(batch))
	}
	require.NoError(b, w.Close(nil))
	_, err = Open(dir)
	require.NoError(b, err)
}

package avro_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"

	"pgcdc/emit"
	"pgcdc/emit/avro"
	"pgcdc/emit/codec"
	"pgcdc/emit/kafka"
	"pgcdc/record"
)

var fields = []record.Field{
	{Name: "id", Type: record.Int64},
	{Name: "s", Type: record.String, Nullable: true},
	{Name: "f", Type: record.Float64, Nullable: true},
	{Name: "ok", Type: record.Bool, Nullable: true},
	{Name: "raw", Type: record.Bytes, Nullable: true},
	{Name: "doc", Type: record.JSON, Nullable: true},
	{Name: "at", Type: record.Timestamp, Nullable: true},
	{Name: "local", Type: record.Timestamp, Refinement: record.Local, Nullable: true},
	{Name: "day", Type: record.Int64, Refinement: record.Date, Nullable: true},
	{Name: "clock", Type: record.Int64, Refinement: record.Time, Nullable: true},
	{Name: "price", Type: record.String, Refinement: record.Decimal, Scale: 3, Nullable: true},
	{Name: "list", Type: record.Int64, Array: true, Nullable: true},
}

// format encodes and decodes whole changes.
type format struct {
	*codec.Format
	encoder codec.Encoder
}

func (f *format) AppendValue(dst []byte, c *record.Change, now int64) ([]byte, error) {
	return f.encoder.AppendValue(dst, f.Format, c, now)
}

func (f *format) AppendKey(dst []byte, row record.Row) ([]byte, error) {
	return f.encoder.AppendKey(dst, f.Format, row)
}

func (f *format) DecodeValue(value []byte) (record.Change, int, error) {
	m, err := emit.Decode(f.Format, kafka.Record{Value: value})
	return m.Change, m.Version, err
}

var source = codec.Source{Release: "1.0", Pipeline: "shop", Database: "db", Table: record.Table{Schema: "public", Name: "t"}, Version: 4}

func codecs(t testing.TB) (ours *format, key, value *goavro.Codec) {
	t.Helper()
	schema, err := record.NewSchema(fields)
	require.NoError(t, err)
	f, err := emit.NewFormat(codec.Spec{Topic: "shop.public.t", Row: schema, Key: []string{"id"}}, 1, 2, source)
	require.NoError(t, err)
	keySchema, valueSchema, err := avro.Schemas(f.Layout)
	require.NoError(t, err)
	ours = &format{Format: f}
	key, err = goavro.NewCodec(keySchema)
	require.NoError(t, err)
	value, err = goavro.NewCodec(valueSchema)
	require.NoError(t, err)
	return ours, key, value
}

// randomRow returns one row as ours and as goavro's.
func randomRow(t testing.TB, random *rand.Rand, schema *record.Schema) (record.Row, map[string]any) {
	id, text := int64(random.Uint64())>>random.IntN(64), strings.Repeat("é", random.IntN(100))
	at := time.UnixMicro(random.Int64N(4e15) - 2e15).UTC()
	day, clock, float := at.Truncate(24*time.Hour), time.Duration(random.Int64N(864e8))*time.Microsecond, random.NormFloat64()
	unscaled := new(big.Int).Mul(big.NewInt(id), big.NewInt(random.Int64()>>random.IntN(63)))
	price := new(big.Rat).SetFrac(unscaled, big.NewInt(1000))
	values := []any{id, text, float, id%2 == 0, []byte(text), `{"a": 1}`, at, at, day, clock, price.FloatString(3), []any{id, nil}}
	unions := []any{
		id, goavro.Union("string", text), goavro.Union("double", float), goavro.Union("boolean", id%2 == 0), goavro.Union("bytes", []byte(text)),
		goavro.Union("string", `{"a": 1}`), goavro.Union("string", at.Format("2006-01-02T15:04:05.000000Z")), goavro.Union("long", at.UnixMicro()),
		goavro.Union("int.date", day), goavro.Union("long.time-micros", clock), goavro.Union("bytes.decimal", price),
		goavro.Union("array", []any{goavro.Union("long", id), nil}),
	}
	native := map[string]any{}
	for i, f := range fields {
		if i > 0 && random.IntN(5) == 0 {
			values[i], unions[i] = nil, nil
		}
		native[f.Name] = unions[i]
	}
	row, err := record.NewRow(schema, values)
	require.NoError(t, err)
	return row, native
}

func nativeEnvelope(c *record.Change, before, after map[string]any, now int64) map[string]any {
	long := func(n int64) any { return goavro.Union("long", n) }
	return map[string]any{
		"before": goavro.Union("shop.public.t.Value", before), "after": goavro.Union("shop.public.t.Value", after),
		"op": "u", "ts_ms": long(now / 1000), "ts_us": long(now), "ts_ns": long(now * 1000),
		"source": map[string]any{
			"version": "1.0", "connector": "postgresql", "name": "shop", "db": "db", "schema": "public", "table": "t",
			"snapshot": goavro.Union("string", "false"), "ts_ms": c.CommitTime / 1000, "ts_us": long(c.CommitTime), "ts_ns": long(c.CommitTime * 1000),
			"txId": long(int64(c.XID)), "lsn": long(int64(c.LSN)), "commit_lsn": int64(c.Position.Commit), "ordinal": c.Position.Ordinal, "schema_version": 4,
		},
	}
}

func requireSameChange(t *testing.T, want, got record.Change) {
	t.Helper()
	require.Equal(t, want.Origin, got.Origin)
	require.Equal(t, want.Op, got.Op)
	require.Equal(t, want.Before.AppendCells(nil), got.Before.AppendCells(nil))
	require.Equal(t, want.After.AppendCells(nil), got.After.AppendCells(nil))
}

func TestCodecAgreesWithGoavro(t *testing.T) {
	ours, keyCodec, valueCodec := codecs(t)
	random := rand.New(rand.NewPCG(3, 3))
	for range 3000 {
		before, nativeBefore := randomRow(t, random, ours.Layout.Row)
		after, nativeAfter := randomRow(t, random, ours.Layout.Row)
		change := record.Change{Op: record.Update, Before: before, After: after, Origin: record.Origin{
			Position: record.Position{Commit: record.LSN(random.Int64()), Ordinal: random.Int64N(1e9)},
			LSN:      record.LSN(random.Int64()), XID: random.Uint32(), CommitTime: random.Int64N(4e15),
		}}
		now := random.Int64N(4e15)
		want, err := valueCodec.BinaryFromNative([]byte{0, 0, 0, 0, 2}, nativeEnvelope(&change, nativeBefore, nativeAfter, now))
		require.NoError(t, err)
		got, err := ours.AppendValue(nil, &change, now)
		require.NoError(t, err)
		require.Equal(t, want, got)

		decoded, version, err := ours.DecodeValue(want)
		require.NoError(t, err)
		require.Equal(t, 4, version)
		requireSameChange(t, change, decoded)

		want, err = keyCodec.BinaryFromNative([]byte{0, 0, 0, 0, 1}, nativeAfter)
		require.NoError(t, err)
		got, err = ours.AppendKey(nil, after)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func sampleChange(t testing.TB, ours *format) record.Change {
	row, _ := randomRow(t, rand.New(rand.NewPCG(4, 4)), ours.Layout.Row)
	return record.Change{Op: record.Create, After: row}
}

func markedChange(t testing.TB, ours *format) record.Change {
	change := sampleChange(t, ours)
	change.Op, change.Before = record.Update, change.After.Clone()
	change.Before.Cells()[10] = record.NullCell().WithExact([]byte("NaN"))
	cells := change.After.Cells()
	cells[1], cells[4] = record.Cell{}, record.BytesCell([]byte("new")).AsReread()
	cells[6] = record.IntCell(math.MaxInt64).WithExact([]byte("294276-12-31 23:59:59.5+00"))
	return change
}

func TestMarkers(t *testing.T) {
	ours, _, valueCodec := codecs(t)
	change := markedChange(t, ours)
	value, err := ours.AppendValue(nil, &change, 0)
	require.NoError(t, err)

	native, _, err := valueCodec.NativeFromBinary(value[5:])
	require.NoError(t, err)
	require.Subset(t, native, map[string]any{
		"exact":       goavro.Union("map", map[string]any{"before.price": "NaN"}),
		"reread":      goavro.Union("array", []any{"raw"}),
		"unavailable": goavro.Union("array", []any{"s"}),
	})
	require.Contains(t, string(value), "+294276-12-31T23:59:59.500000Z")

	decoded, _, err := ours.DecodeValue(value)
	require.NoError(t, err)
	requireSameChange(t, change, decoded)
	require.True(t, decoded.After.Cells()[4].Reread())
}

func TestDecimalsAreNeverRounded(t *testing.T) {
	ours, _, _ := codecs(t)
	for _, text := range []string{"1.2345", "1e3", strings.Repeat("9", 36) + ".000"} {
		change := sampleChange(t, ours)
		change.After.Cells()[10] = record.StringCell(text)
		value, err := ours.AppendValue(nil, &change, 0)
		require.NoError(t, err)
		decoded, _, err := ours.DecodeValue(value)
		require.NoError(t, err)
		requireSameChange(t, change, decoded)
	}
}

func TestNamesAreLegalAndDistinct(t *testing.T) {
	legal, pieces := regexp.MustCompile(`^[A-Za-z_]\w*$`), []string{"_", "x", "2E", ".", "_x2E_", "1", "ö", "@", "a"}
	random, originals := rand.New(rand.NewPCG(5, 5)), map[string]string{}
	for range 100_000 {
		text := ""
		for range 1 + random.IntN(5) {
			text += pieces[random.IntN(len(pieces))]
		}
		name := avro.Name(text)
		other, seen := originals[name]
		if !legal.MatchString(name) || seen && other != text {
			t.Fatalf("%q and %q give %q", text, other, name)
		}
		originals[name] = text
	}
	require.Equal(t, "order_x_id2", avro.Name("order_x_id2"))
}

func TestEncodingDoesNotAllocate(t *testing.T) {
	ours, _, _ := codecs(t)
	change, buffer := sampleChange(t, ours), make([]byte, 0, 4096)
	require.Zero(t, testing.AllocsPerRun(100, func() {
		key, _ := ours.AppendKey(buffer, change.After)
		_, _ = ours.AppendValue(key, &change, 1)
	}))
}

func BenchmarkCodec(b *testing.B) {
	ours, _, generic := codecs(b)
	change := sampleChange(b, ours)
	value, err := ours.AppendValue(nil, &change, 1)
	require.NoError(b, err)
	native, _, err := generic.NativeFromBinary(value[5:])
	require.NoError(b, err)
	buffer, err := generic.BinaryFromNative(nil, native)
	require.NoError(b, err)
	for name, run := range map[string]func(){
		"goavro encode": func() { buffer, _ = generic.BinaryFromNative(buffer[:0], native) },
		"encode":        func() { value, _ = ours.AppendValue(value[:0], &change, 1) },
		"decode":        func() { _, _, _ = ours.DecodeValue(value) },
		"goavro decode": func() { _, _, _ = generic.NativeFromBinary(value[5:]) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				run()
			}
		})
	}
}

func FuzzDecode(f *testing.F) {
	ours, _, _ := codecs(f)
	for _, change := range []record.Change{sampleChange(f, ours), markedChange(f, ours)} {
		value, err := ours.AppendValue(nil, &change, 1)
		require.NoError(f, err)
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if change, _, err := ours.DecodeValue(data); err != nil {
			require.ErrorIs(t, err, codec.ErrForeign)
		} else if change.After.Exists() {
			require.Len(t, change.After.Cells(), len(fields))
		}
	})
}

func ExampleSchemas() {
	row, _ := record.NewSchema([]record.Field{{Name: "id", Type: record.Int64}, {Name: "note", Type: record.String, Nullable: true}})
	layout, _ := codec.NewLayout(codec.Spec{Topic: "shop.public.orders", Row: row, Key: []string{"id"}})
	key, _, _ := avro.Schemas(layout)
	fmt.Println(key)
	// Output: {"connect.name":"shop.public.orders.Key","fields":[{"name":"id","type":"long"}],"name":"Key","namespace":"shop.public.orders","type":"record"}
}

func TestDigestTellsAStandInFromItsValue(t *testing.T) {
	schema, err := record.NewSchema([]record.Field{{Name: "day", Type: record.Int64, Refinement: record.Date, Nullable: true}})
	require.NoError(t, err)
	f, err := emit.NewFormat(codec.Spec{Topic: "t", Row: schema}, 0, 1, codec.Source{})
	ours := format{Format: f}
	require.NoError(t, err)
	digestOf := func(cell record.Cell) uint64 {
		row, err := record.RowOf(schema, []record.Cell{cell})
		require.NoError(t, err)
		value, err := ours.AppendValue(nil, &record.Change{Op: record.Read, After: row}, record.PostgresEpoch)
		require.NoError(t, err)
		sum, _, err := ours.Digester(func(string) bool { return false }).Digest(value, codec.Markers{})
		require.NoError(t, err)
		return sum
	}
	last := record.IntCell(record.LatestDay)
	require.Equal(t, digestOf(last), digestOf(last.AsReread()))
	require.NotEqual(t, digestOf(last), digestOf(last.WithExact([]byte("infinity"))))
	require.NotEqual(t, digestOf(record.NullCell()), digestOf(record.Cell{}))
}

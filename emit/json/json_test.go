package json_test

import (
	stdjson "encoding/json"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/emit"
	"pgcdc/emit/codec"
	"pgcdc/emit/kafka"
	"pgcdc/record"
	"pgcdc/record/wire"
)

var fields = []record.Field{
	{Name: "id", Type: record.Int64},
	{Name: `a "name"`, Type: record.String},
	{Name: "f", Type: record.Float64, Nullable: true},
	{Name: "ok", Type: record.Bool, Nullable: true},
	{Name: "raw", Type: record.Bytes, Nullable: true},
}

var encodings = []string{wire.PlainJSON, wire.JSONWithSchema}

func newFormat(t testing.TB, encoding string) *codec.Format {
	t.Helper()
	schema, err := record.NewSchema(fields)
	require.NoError(t, err)
	spec := codec.Spec{Topic: "shop.public.t", Row: schema, Key: []string{"id", `a "name"`}, Style: wire.Style{Encoding: encoding}}
	f, err := emit.NewFormat(spec, 0, 0, codec.Source{Pipeline: "shop", Database: "db", Table: record.Table{Schema: "public", Name: "t"}, Version: 4})
	require.NoError(t, err)
	return f
}

func insert(t testing.TB, f *codec.Format, id int64, text string, number float64) *record.Change {
	t.Helper()
	row, err := record.RowOf(f.Layout.Row, []record.Cell{
		record.IntCell(id), record.StringCell(text), record.FloatCell(number), record.NullCell(), record.BytesCell([]byte(text)),
	})
	require.NoError(t, err)
	return &record.Change{Op: record.Create, After: row}
}

// Compaction and partitions go by these bytes, so the expected text must not change.
func TestKeysAreAStoredFormat(t *testing.T) {
	const payload = `{"id":-7,"a \"name\"":"é\t\u0001</\\\uD83D\uDE00"}`
	for encoding, want := range map[string]string{
		wire.PlainJSON: payload,
		wire.JSONWithSchema: `{"schema":{"type":"struct","fields":[{"type":"int64","optional":false,"field":"id"},` +
			`{"type":"string","optional":false,"field":"a \"name\""}],"optional":false,"name":"shop.public.t.Key"},"payload":` + payload + `}`,
	} {
		f := newFormat(t, encoding)
		key, err := f.EncodeKey(insert(t, f, -7, "é\t\x01</\\😀", 0).After)
		require.NoError(t, err)
		require.Equal(t, want, string(key))
	}
}

func TestValuesAgreeWithTheStandardLibrary(t *testing.T) {
	type envelope struct {
		After struct {
			ID  int64
			F   float64
			Raw []byte
		}
	}
	random, alphabet := rand.New(rand.NewPCG(1, 1)), []rune("a\"\\/\n\x01\x7f,:{}[]é\u2028😀")
	for _, encoding := range encodings {
		f := newFormat(t, encoding)
		for range 500 {
			text := make([]rune, 1+random.IntN(12))
			for i := range text {
				text[i] = alphabet[random.IntN(len(alphabet))]
			}
			id, number := int64(random.Uint64())>>random.IntN(64), math.Ldexp(random.NormFloat64(), random.IntN(2000)-1000)
			change := insert(t, f, id, string(text), number)
			value, err := new(codec.Encoder).AppendValue(nil, f, change, 1)
			require.NoError(t, err)

			var theirs struct {
				envelope
				Payload *envelope
			}
			theirs.Payload = &theirs.envelope
			require.NoError(t, stdjson.Unmarshal(value, &theirs))
			require.Equal(t, []any{id, number, string(text)}, []any{theirs.After.ID, theirs.After.F, string(theirs.After.Raw)})

			ours, err := emit.Decode(f, kafka.Record{Value: value})
			require.NoError(t, err)
			for i, cell := range change.After.Cells() {
				require.True(t, cell.Equal(ours.After.Cells()[i]), "%s of %s", fields[i].Name, value)
			}
		}
	}
}

func TestEncodingDoesNotAllocate(t *testing.T) {
	for _, encoding := range encodings {
		f, encoder := newFormat(t, encoding), new(codec.Encoder)
		change, buffer := insert(t, f, 1, "some\ntext", 1.5), make([]byte, 0, 8192)
		require.Zero(t, testing.AllocsPerRun(100, func() {
			key, _ := encoder.AppendKey(buffer, f, change.After)
			_, _ = encoder.AppendValue(key, f, change, record.PostgresEpoch)
		}))
	}
}

func FuzzDecode(f *testing.F) {
	format := newFormat(f, wire.PlainJSON)
	for _, number := range []float64{1.5, math.NaN()} {
		change := insert(f, format, 1, "é\n😀", number)
		value, err := new(codec.Encoder).AppendValue(nil, format, change, 1)
		require.NoError(f, err)
		key, err := format.EncodeKey(change.After)
		require.NoError(f, err)
		f.Add(key, value)
	}
	for _, key := range []string{`{"id":0,"a \"name\"":"` + "\x00" + `"}`, `{"id":07,"a \"name\"":""}`, `{"id":-0,"a \"name\"":""}`} {
		f.Add([]byte(key), []byte(nil))
	}
	digester := format.Digester(func(string) bool { return false })
	f.Fuzz(func(t *testing.T, key, value []byte) {
		if m, err := emit.Decode(format, kafka.Record{Value: value}); err != nil {
			require.ErrorIs(t, err, codec.ErrForeign)
		} else if m.After.Exists() {
			require.Len(t, m.After.Cells(), len(fields))
		}
		if _, _, err := digester.Digest(value, codec.Markers{}); err != nil {
			require.ErrorIs(t, err, codec.ErrForeign)
		}
		if sortable, err := format.AppendSortable(nil, key); err == nil {
			again, err := format.AppendUnsorted(nil, sortable)
			require.NoError(t, err)
			require.Equal(t, key, again)
		}
	})
}

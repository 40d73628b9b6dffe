package decode_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/decode"
	"pgcdc/record"
)

var text = plain(pgtype.TextOID)

func randomTuple(random *rand.Rand, columns int) []byte {
	values := make([]any, columns)
	for i := range values {
		values[i] = []any{nil, unchanged{}, "", strings.Repeat("é\x01", random.IntN(200))}[random.IntN(4)]
	}
	return tuple(values...)
}

func TestRowsAgreeWithPglogrepl(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 2000 {
		columns := 1 + random.IntN(9)
		d := bound(t, slices.Repeat([]catalog.Type{text}, columns)...)
		oldTuple, newTuple := message("KO"[random.IntN(2)], randomTuple(random, columns)), message('N', randomTuple(random, columns))
		data := [][]byte{
			message('I', oid, newTuple), message('U', oid, newTuple), message('U', oid, oldTuple, newTuple), message('D', oid, oldTuple),
		}[random.IntN(4)]
		_, err := d.Decode(9, data)
		require.NoError(t, err)
		got := d.Batches()[0].Changes[0]

		parsed, err := pglogrepl.Parse(data)
		require.NoError(t, err)
		var before, after *pglogrepl.TupleData
		var op record.Op
		var oldKind uint8
		switch m := parsed.(type) {
		case *pglogrepl.InsertMessage:
			op, after = record.Create, m.Tuple
		case *pglogrepl.UpdateMessage:
			op, before, after, oldKind = record.Update, m.OldTuple, m.NewTuple, m.OldTupleType
		case *pglogrepl.DeleteMessage:
			op, before, oldKind = record.Delete, m.OldTuple, m.OldTupleType
		}
		require.Equal(t, op, got.Op)
		require.Equal(t, oldKind == 'K', got.KeyOnly)
		requireRow(t, before, nil, got.Before)
		requireRow(t, after, before, got.After)
	}
}

func requireRow(t *testing.T, want, old *pglogrepl.TupleData, got record.Row) {
	t.Helper()
	require.Equal(t, want != nil, got.Exists())
	for i, cell := range got.Cells() {
		column := want.Columns[i]
		if column.DataType == 'u' && old != nil && old.Columns[i].DataType == 't' {
			column = old.Columns[i]
		}
		require.Equal(t, column.DataType != 'u', cell.Sent())
		require.Equal(t, column.DataType == 'n', cell.IsNull())
		require.Equal(t, string(column.Data), string(cell.Bytes()))
	}
}

func TestTransactionAgreesWithPglogrepl(t *testing.T) {
	d := &decode.Decoder{}
	next := func(data []byte) (*decode.Event, pglogrepl.Message) {
		event, err := d.Decode(5, data)
		require.NoError(t, err)
		parsed, err := pglogrepl.Parse(data)
		require.NoError(t, err)
		return event, parsed
	}
	event, parsed := next(begin)
	want := parsed.(*pglogrepl.BeginMessage)
	require.Equal(t, record.Origin{
		Position: record.Position{Commit: record.LSN(want.FinalLSN)}, LSN: 5, XID: want.Xid, CommitTime: want.CommitTime.UnixMicro(),
	}, event.Origin)

	next(message('O', uint64(1), "elsewhere"))
	next(message('Y', uint32(9), "public", "mood"))
	next(message('R', oid, "s", "t", byte('f'), uint16(1), byte(1), "c", uint32(1043), int32(14)))
	insert := message('I', oid, byte('N'), tuple("x"))
	event, _ = next(insert)
	require.Equal(t, decode.Unbound, event.Kind)
	require.Equal(t, &catalog.Relation{
		OID: oid, Name: record.Table{Schema: "s", Name: "t"}, FullIdentity: true,
		Columns: []catalog.RelationColumn{{Name: "c", Type: 1043, Modifier: 14, Identity: true}},
	}, event.Relations[0])

	// Skipped rows keep their ordinals, and a binding ends at its position.
	require.NoError(t, d.Bind(oid, nil, record.Position{Commit: record.LSN(commitLSN), Ordinal: 2}))
	for _, kind := range []decode.Kind{decode.Nothing, decode.Nothing, decode.Unbound} {
		event, _ = next(insert)
		require.Equal(t, kind, event.Kind)
	}
	require.Empty(t, d.Batches())

	event, _ = next(message('T', uint32(1), byte(0), oid))
	require.Equal(t, decode.Truncate, event.Kind)
	require.EqualValues(t, 2, event.Origin.Position.Ordinal)
	event, _ = next(message('M', byte(1), uint64(5), "app", uint32(2), []byte("hi")))
	require.Equal(t, "app hi", event.Prefix+" "+event.Content)

	d.Idle(1 << 60)
	require.True(t, d.InTransaction())
	_, parsed = next(commit)
	require.Equal(t, record.Position{Commit: record.LSN(parsed.(*pglogrepl.CommitMessage).TransactionEndLSN)}, d.Origin().Position)
}

var samples = [][]byte{
	message('I', oid, byte('N'), tuple("1", nil)),
	message('U', oid, byte('O'), tuple("1", "a"), byte('N'), tuple("2", unchanged{})),
	message('D', oid, byte('K'), tuple("1", nil)),
	message('T', uint32(1), byte(0), oid),
	message('M', byte(1), uint64(5), "app", uint32(2), []byte("hi")),
	message('R', oid, "s", "t", byte('d'), uint16(1), byte(1), "c", uint32(23), int32(-1)),
	message('Y', uint32(9), "public", "mood"),
	message('O', uint64(1), "elsewhere"),
	commit,
}

func TestMalformedMessages(t *testing.T) {
	fails := func(data []byte, cause string) {
		t.Helper()
		_, err := bound(t, plain(pgtype.Int4OID), text).Decode(0x1_00000010, data)
		require.ErrorContains(t, err, "at LSN 1/10", "%q", data)
		require.ErrorContains(t, err, cause, "%q", data)
	}
	for _, sample := range samples {
		for size := range sample {
			fails(sample[:size], "truncated")
		}
		fails(append(slices.Clone(sample), 0), "left over")
	}
	fails(message('I', oid, byte('N'), tuple("1")), "the row has 1 columns, and version 3 of public.t has 2")
	fails(message('I', oid, byte('N'), tuple("one", nil)), `column "c0" of public.t holds no valid`)
	fails(message('I', oid, byte('N'), uint16(2), []byte("bn")), "not text")
	fails(message('I', oid+1, byte('N'), tuple("1", nil)), "has not been described")
	fails(message('D', oid, byte('N'), tuple("1", nil)), "wrong marker")
	fails(message('S', uint32(1), byte(1)), "no such message")
	fails(begin, "inside another")
	// A prefix with no end, whose first bytes pglogrepl reads as a length that fits.
	fails(message('M', byte(1), uint64(0), bytes.Repeat([]byte{1}, 0x010101+5)), "truncated")
}

func TestDamagedCountIsNotAllocated(t *testing.T) {
	d := bound(t, text)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := d.Decode(1, message('T', uint32(1<<24), byte(0), oid))
	runtime.ReadMemStats(&after)
	require.ErrorContains(t, err, "truncated")
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20))
}

var (
	twelveTypes = []catalog.Type{
		plain(pgtype.Int8OID), plain(pgtype.Int4OID), text, text, plain(pgtype.Float8OID), plain(pgtype.BoolOID),
		{OID: pgtype.NumericOID, Base: pgtype.NumericOID, BaseModifier: 12<<16 + 2 + 4},
		plain(pgtype.TimestamptzOID),
		plain(pgtype.DateOID), plain(pgtype.UUIDOID), plain(pgtype.ByteaOID), arrayOf(pgtype.TextOID),
	}
	twelveValues = tuple("123456", "-7", "name", "some longer text", "0.25", "t", "1234.50", "2024-03-10 12:34:56.123456+00",
		"2024-03-10", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", `\x00ff`, `{a,"b \"c\"",NULL}`)
)

func TestDecodingDoesNotAllocate(t *testing.T) {
	d, insert := bound(t, twelveTypes...), message('I', oid, byte('N'), twelveValues)
	run := func() {
		for range 100 {
			if _, err := d.Decode(1, insert); err != nil {
				t.Fatal(err)
			}
		}
		d.Reset()
	}
	run()
	require.Zero(t, testing.AllocsPerRun(10, run))
}

// pglogrepl does less here than the decoder: it leaves every value as text.
func BenchmarkDecode(b *testing.B) {
	besidePglogrepl(b, bound(b, twelveTypes...), message('I', oid, byte('N'), twelveValues))
}

func BenchmarkBeginAndCommit(b *testing.B) {
	besidePglogrepl(b, &decode.Decoder{}, begin, commit)
}

func besidePglogrepl(b *testing.B, d *decode.Decoder, messages ...[]byte) {
	b.Run("ours", func(b *testing.B) {
		b.ReportAllocs()
		for i := 0; b.Loop(); i++ {
			for _, m := range messages {
				if _, err := d.Decode(1, m); err != nil {
					b.Fatal(err)
				}
			}
			if i%1000 == 0 {
				d.Reset()
			}
		}
	})
	b.Run("pglogrepl", func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			for _, m := range messages {
				if _, err := pglogrepl.Parse(m); err != nil {
					b.Fatal(err)
				}
			}
		}
	})
}

func FuzzMessage(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample, samples[1])
	}
	f.Fuzz(func(t *testing.T, first, second []byte) {
		d := bound(t, plain(pgtype.Int4OID), text)
		for _, data := range [][]byte{first, second} {
			if _, err := d.Decode(1, data); err != nil {
				require.ErrorContains(t, err, "at LSN 0/1")
				return
			}
		}
		for _, batch := range d.Batches() {
			for _, c := range batch.Changes {
				require.Len(t, c.Row().Cells(), 2)
			}
		}
	})
}

func Example() {
	version, relation := tableOf(plain(pgtype.Int4OID), text)
	target, _ := decode.NewTarget(version, version.Shape.Columns)

	var decoder decode.Decoder
	for _, data := range [][]byte{begin, relation, message('I', oid, byte('N'), tuple("7", "tea")), commit} {
		if event, _ := decoder.Decode(0, data); event.Kind == decode.Unbound {
			_ = decoder.Bind(event.Relations[0].OID, target, decode.Forever)
			_, _ = decoder.Decode(0, data)
		}
	}
	for _, change := range decoder.Batches()[0].Changes {
		name, _ := change.After.Get("c1")
		fmt.Println(change.Position, change.Op, name)
	}
	// Output: 16/B374D848:0 c tea
}

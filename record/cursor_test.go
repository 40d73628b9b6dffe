package record_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/record"
)

func TestCursorsKeepTheirOrderThroughText(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for _, f := range []record.Field{id, instant} {
		stored := func(n int64) record.Cursor {
			cursor, err := record.CursorOf(f, record.IntCell(n))
			require.NoError(t, err)
			parsed, err := record.ParseCursor(f.Type, record.FormatCursor(cursor))
			require.NoError(t, err)
			require.Equal(t, cursor, parsed)
			return parsed
		}
		stored(math.MinInt64)
		stored(math.MaxInt64)
		for range 2000 {
			a, b := int64(random.Uint64())>>random.IntN(64), int64(random.Uint64())>>random.IntN(64)
			order, err := record.CompareCursor(stored(a), stored(b))
			require.NoError(t, err)
			require.Equal(t, cmp.Compare(a, b), order)
		}
	}
}

func TestTimesAsPeopleTypeThem(t *testing.T) {
	for _, text := range []string{"2024-02-29", " 2024-02-29t00:00:00z ", "2024-02-29 01:00:00+01", "2024-02-28T19:00:00-05:00", "2024-02-29 00:00:00"} {
		cursor, err := record.ParseCursor(record.Timestamp, text)
		require.NoError(t, err)
		assert.Equal(t, "2024-02-29T00:00:00Z", record.FormatCursor(cursor))
	}
	for _, text := range []string{"", "1900-02-29", "01/02/2024", "999999-01-01", "20240229"} {
		_, err := record.ParseCursor(record.Timestamp, text)
		require.Error(t, err, text)
	}
}

func TestWhatCannotBeACursor(t *testing.T) {
	for _, f := range []record.Field{total, number, timeOfDay, document, arrayOf(id)} {
		_, err := record.CursorType(f)
		require.ErrorContains(t, err, f.TypeName())
	}
	_, err := record.CursorOf(id, record.NullCell())
	require.ErrorContains(t, err, "NULL")
	_, err = record.CursorOf(date, record.IntCell(math.MaxInt32))
	require.ErrorContains(t, err, "beyond any timestamp")

	day, err := record.CursorOf(date, record.IntCell(1))
	require.NoError(t, err)
	assert.Equal(t, "1970-01-02T00:00:00Z", record.FormatCursor(day))
	word, err := record.ParseCursor(record.String, "a")
	require.NoError(t, err)
	_, err = record.CompareCursor(day, word)
	require.Error(t, err)
}

func FuzzCursor(f *testing.F) {
	f.Add(uint8(record.Timestamp), "0000-01-01 00:00:00.000001+14")
	f.Add(uint8(record.Int64), "-10")
	f.Add(uint8(record.String), " a ")
	f.Fuzz(func(t *testing.T, kind uint8, text string) {
		if cursor, err := record.ParseCursor(record.Type(kind), text); err == nil {
			again, err := record.ParseCursor(record.Type(kind), record.FormatCursor(cursor))
			require.NoError(t, err)
			require.Equal(t, cursor, again)
		}
	})
}

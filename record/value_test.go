package record_test

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/record"
)

func field(t record.Type, r record.Refinement) record.Field {
	return record.Field{Name: "f", Type: t, Refinement: r}
}

func arrayOf(f record.Field) record.Field {
	f.Array = true
	return f
}

var (
	plainText = field(record.String, record.Plain)
	number    = field(record.Float64, record.Plain)
	document  = field(record.JSON, record.Plain)
	instant   = field(record.Timestamp, record.Plain)
	uuid      = field(record.String, record.UUID)
	date      = field(record.Int64, record.Date)
	timeOfDay = field(record.Int64, record.Time)
)

func TestValuesComeBackAndAreSpelledForPostgres(t *testing.T) {
	noon := time.Date(2024, 3, 10, 12, 34, 56, 123456000, time.UTC)
	for _, c := range []struct {
		field record.Field
		value any
		text  string
	}{
		{id, int64(math.MinInt64), "-9223372036854775808"},
		{note, nil, "NULL"},
		{note, "", ""},
		{total, "-" + strings.Repeat("9", 36) + ".10", "-" + strings.Repeat("9", 36) + ".10"},
		{number, 0.1, "0.1"},
		{number, math.Inf(1), "Infinity"},
		{number, math.Inf(-1), "-Infinity"},
		{field(record.Bool, record.Plain), false, "false"},
		{field(record.Bytes, record.Plain), []byte{0, 255}, `\x00ff`},
		{document, json.RawMessage(`{"a": 1}`), `{"a": 1}`},
		{uuid, "A0EEBC99-9c0b-4ef8-bb6d-6bb9bd380a11", "A0EEBC99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		{instant, noon, "2024-03-10 12:34:56.123456+00"},
		{field(record.Timestamp, record.Local), noon, "2024-03-10 12:34:56.123456"},
		{date, time.Date(1969, 12, 31, 0, 0, 0, 0, time.UTC), "1969-12-31"},
		{date, time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC), "0001-01-01 BC"},
		{timeOfDay, 90 * time.Minute, "01:30:00"},
		{arrayOf(id), []any{}, "{}"},
		{arrayOf(note), []any{"NULL", nil, `a"\`}, `{"NULL",NULL,"a\"\\"}`},
	} {
		cell, err := c.field.Cell(c.value)
		require.NoError(t, err, c.text)
		assert.Equal(t, c.value, c.field.Value(cell))
		assert.Equal(t, c.text, c.field.Text(cell))
	}
}

func TestValuesThatDoNotFit(t *testing.T) {
	for f, values := range map[record.Field][]any{
		id:          {nil, "1", 1.0, true, uint64(1 << 63), time.Second, struct{}{}, (*int)(nil), record.BytesCell([]byte("x"))},
		plainText:   {1, "\xff", []byte("x"), record.IntCell(1)},
		total:       {"", "-", "1.", ".5", "1.234", "1e2", "1.2.3", "+1", "NaN", strings.Repeat("9", 37)},
		uuid:        {"", "a0eebc999c0b4ef8bb6d6bb9bd380a11", "g0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "a0eebc99a9c0b-4ef8-bb6d-6bb9bd380a11"},
		document:    {"", "{", "\"\xff\""},
		instant:     {"2024-01-01", time.Date(300_000, 1, 1, 0, 0, 0, 0, time.UTC)},
		date:        {int64(1 << 31)},
		timeOfDay:   {24 * time.Hour, -time.Second},
		arrayOf(id): {1, []string{"1"}, []any{[]int{1}}, record.BytesCell([]byte{3, 0, 9})},
	} {
		for _, value := range values {
			require.ErrorContains(t, record.ValidateValue(f, value), `column "`+f.Name+`"`, "%s %#v", f.TypeName(), value)
		}
	}
	require.ErrorContains(t, record.ValidateValue(record.Field{Name: "f", Type: 99}, 1), "no valid type")
}

func TestCellStates(t *testing.T) {
	type state struct{ sent, null, value, marked bool }
	stateOf := func(c record.Cell) state { return state{c.Sent(), c.IsNull(), c.HasValue(), c.Marked()} }
	assert.Equal(t, state{marked: true}, stateOf(record.Cell{}))
	assert.Equal(t, state{sent: true, null: true}, stateOf(record.NullCell()))
	assert.Equal(t, state{sent: true, value: true}, stateOf(record.BytesCell(nil)))
	assert.Equal(t, state{sent: true, value: true, marked: true}, stateOf(record.IntCell(1).AsReread()))

	nan := record.NullCell().WithExact([]byte("NaN"))
	assert.Equal(t, state{sent: true, null: true, marked: true}, stateOf(nan))
	assert.Equal(t, "NaN", total.Text(nan))
	assert.False(t, nan.Equal(record.NullCell()))
	assert.True(t, record.IntCell(1).AsReread().Equal(record.IntCell(1)))
}

// randomCells draws from few values, so that equal lists are common.
func randomCells(random *rand.Rand) []record.Cell {
	choices := []record.Cell{
		{},
		record.NullCell(), record.IntCell(0), record.IntCell(-1), record.IntCell(-1).AsReread(),
		record.BytesCell([]byte{3}), record.BytesCell([]byte{3, 0, 0}), record.NullCell().WithExact([]byte{3}),
	}
	cells := make([]record.Cell, random.IntN(3))
	for i := range cells {
		cells[i] = choices[random.IntN(len(choices))]
	}
	return cells
}

func TestPackedCellsAreEqualOnlyIfTheCellsAre(t *testing.T) {
	pack := func(cells []record.Cell) (list []byte) {
		for _, c := range cells {
			list = record.AppendElement(list, c)
		}
		return list
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		a, b := randomCells(random), randomCells(random)
		require.Equal(t, slices.EqualFunc(a, b, record.Cell.Equal), slices.Equal(pack(a), pack(b)))
		require.True(t, slices.EqualFunc(a, slices.Collect(record.BytesCell(pack(a)).Elements()), record.Cell.Equal))
	}
}

package record_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/record"
)

func rowOf(t *testing.T, schema *record.Schema, cells ...record.Cell) record.Row {
	t.Helper()
	row, err := record.RowOf(schema, cells)
	require.NoError(t, err)
	return row
}

func TestRowsAreChecked(t *testing.T) {
	schema := schemaOf(t, id, note)
	_, err := record.NewRow(schema, []any{1})
	require.EqualError(t, err, "the row has 1 values and its schema 2 fields")
	_, err = record.NewRow(schema, []any{1, 2})
	require.ErrorContains(t, err, `column "note"`)
	_, err = record.NewRow(nil, nil)
	require.Error(t, err)
}

func TestGetTellsNullFromNotSent(t *testing.T) {
	row := rowOf(t, schemaOf(t, id, note), record.Cell{}, record.NullCell())
	for name, want := range map[string]bool{"id": false, "note": true, "other": false} {
		value, ok := row.Get(name)
		assert.Nil(t, value)
		assert.Equal(t, want, ok, name)
	}
	_, ok := record.Row{}.Get("id")
	assert.False(t, ok)
}

func TestValidateBatchNamesRowAndColumn(t *testing.T) {
	schema := schemaOf(t, id, total)
	good := rowOf(t, schema, record.IntCell(1), record.BytesCell([]byte("1.50")))
	keyOnly := rowOf(t, schema, record.IntCell(1), record.NullCell())
	malformed := rowOf(t, schema, record.IntCell(1), record.BytesCell([]byte("secret")))
	for want, change := range map[string]record.Change{
		`column "total": NULL in a field that is not nullable`:     {Op: record.Create, After: keyOnly},
		`old column "total": NULL in a field that is not nullable`: {Op: record.Delete, Before: keyOnly},
		`column "total": the value is not a valid decimal(38,2)`:   {Op: record.Read, After: malformed},
		`its schema is not the batch's`:                            {Op: record.Create, After: rowOf(t, schemaOf(t, id), record.IntCell(1))},
		`its images do not fit operation "c"`:                      {Op: record.Create, Before: good, After: good},
		`its images do not fit operation "d"`:                      {Op: record.Delete},
		`its images do not fit operation "t"`:                      {Op: record.Truncate, After: good},
		`unknown operation "x"`:                                    {Op: 'x'},
	} {
		batch := &record.Batch{Schema: schema, Changes: []record.Change{
			{Op: record.Update, Before: good, After: good}, {Op: record.Delete, Before: keyOnly, KeyOnly: true}, {Op: record.Truncate},
		}}
		require.NoError(t, record.ValidateBatch(batch))
		batch.Changes = append(batch.Changes, change)
		require.EqualError(t, record.ValidateBatch(batch), "row 3: "+want)
	}
	require.Error(t, record.ValidateBatch(nil))
	require.Error(t, record.ValidateBatch(&record.Batch{}))
}

func TestRowsStayValidWhileTheirBatchGrows(t *testing.T) {
	batch := &record.Batch{Schema: schemaOf(t, note)}
	for i := range 1000 {
		row := batch.NewRow()
		row.Cells()[0] = record.BytesCell(batch.Keep(fmt.Append(nil, i)))
		batch.Changes = append(batch.Changes, record.Change{Op: record.Create, After: row})
	}
	for i, change := range batch.Changes {
		require.Equal(t, []string{fmt.Sprint(i)}, change.Row().Texts([]int{0}))
	}
	kept := batch.Changes[999].After.Clone()
	batch.Reset()
	for range 1000 {
		require.False(t, batch.NewRow().Cells()[0].Sent())
		batch.Keep([]byte("xxx"))
	}
	assert.Equal(t, []string{"999"}, kept.Texts([]int{0}))
}

func TestAReusedBatchIsFilledAndValidatedWithoutAllocating(t *testing.T) {
	batch, text := &record.Batch{Schema: schemaOf(t, id, total)}, []byte("19.99")
	var err error
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		batch.Reset()
		for i := range int64(100) {
			row := batch.NewRow()
			row.Cells()[0], row.Cells()[1] = record.IntCell(i), record.BytesCell(batch.Keep(text))
			batch.Changes = append(batch.Changes, record.Change{Op: record.Create, After: row})
		}
		err = record.ValidateBatch(batch)
	}))
	require.NoError(t, err)
}

func TestMovesKey(t *testing.T) {
	schema := schemaOf(t, id, note)
	change := record.Change{
		Before: rowOf(t, schema, record.IntCell(1), record.NullCell()),
		After:  rowOf(t, schema, record.IntCell(1), record.BytesCell(nil)),
	}
	assert.False(t, change.MovesKey([]int{0}))
	assert.True(t, change.MovesKey([]int{0, 1}))
	change.Before = record.Row{}
	assert.False(t, change.MovesKey([]int{0, 1}))
}

func TestDocumentsMayBeNestedAsDeeplyAsPostgresAllows(t *testing.T) {
	schema, err := record.NewSchema([]record.Field{{Name: "j", Type: record.JSON}})
	require.NoError(t, err)
	for text, valid := range map[string]bool{strings.Repeat("[", 11000) + strings.Repeat("]", 11000): true, "[[]": false} {
		row, err := record.RowOf(schema, []record.Cell{record.StringCell(text)})
		require.NoError(t, err)
		require.Equal(t, valid, record.ValidateBatch(&record.Batch{Schema: schema, Changes: []record.Change{{Op: record.Read, After: row}}}) == nil)
	}
}

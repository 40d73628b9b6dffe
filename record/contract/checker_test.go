package contract_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/record"
	"pgcdc/record/contract"
)

func orders(t *testing.T) *record.Schema {
	t.Helper()
	schema, err := record.NewSchema([]record.Field{
		{Name: "id", Type: record.Int64, Nullable: true},
		{Name: "weight", Type: record.Float64},
		{Name: "total", Type: record.String, Refinement: record.Decimal, Scale: 2},
		{Name: "address", Type: record.JSON},
		{Name: "day", Type: record.Int64, Refinement: record.Date, Nullable: true},
		{Name: "tags", Type: record.String, Array: true},
	})
	require.NoError(t, err)
	return schema
}

func order(t *testing.T, values ...any) record.Row {
	t.Helper()
	row, err := record.NewRow(orders(t), values)
	require.NoError(t, err)
	return row
}

func TestProblemsOfTheSchemaAreReportedOnce(t *testing.T) {
	checker, problems := contract.Contract{Strict: true, Fields: fields{
		"id":      {Type: contract.String},
		"total":   {Type: contract.String},
		"address": {Type: contract.Bool},
		"day":     {Type: contract.Int64},
		"tags":    {Type: contract.String},
		"gone":    {Required: true},
		"filled":  {Required: true, Default: 1},
	}}.Bind(orders(t))
	assert.Equal(t, map[string]contract.Kind{
		"id": contract.WrongType, "address": contract.WrongType, "day": contract.WrongType, "tags": contract.WrongType,
		"gone": contract.Missing, "weight": contract.Undeclared,
	}, kinds(problems))
	assert.Empty(t, checker.Check(order(t, 1, 1.0, "1.00", "{}", 1, []string{})))
}

func TestProblemsOfValues(t *testing.T) {
	checker, problems := contract.Contract{Fields: fields{
		"id":      {Type: contract.Float64, Required: true},
		"weight":  {Type: contract.Int64},
		"total":   {Type: contract.Float64},
		"address": {Type: contract.Map},
		"day":     {Type: contract.Timestamp, Required: true, Default: "2024-01-01"},
		"tags":    {Type: contract.Array},
	}}.Bind(orders(t))
	require.Empty(t, problems)

	assert.Equal(t, map[string]contract.Kind{
		"id": contract.Inexact, "weight": contract.Inexact, "total": contract.Inexact, "address": contract.WrongType, "day": contract.Null,
	}, kinds(checker.Check(order(t, 1<<53+1, 0.5, "1234567890123456.78", "[]", nil, []string{}))))

	unsent := record.Cell{}
	for _, good := range []record.Row{
		order(t, 1<<60, 2.0, "19.99", ` {"a": 1}`, 1, []string{"a"}),
		order(t, 0, 0.0, "-100000000000000000000000000000000000.00", "null", 1, []string{}),
		order(t, unsent, unsent, unsent, unsent, unsent, unsent),
		{},
	} {
		assert.Zero(t, testing.AllocsPerRun(10, func() { problems = checker.Check(good) }))
		assert.Empty(t, problems)
	}
}

func TestEveryColumnFitsItsOwnType(t *testing.T) {
	c := contract.Contract{Strict: true, Fields: fields{}}
	for _, column := range orders(t).Fields() {
		c.Fields[column.Name] = contract.Field{Type: contract.TypeOf(column)}
	}
	_, problems := c.Bind(orders(t))
	assert.Empty(t, problems)
}

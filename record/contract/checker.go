package contract

import (
	"fmt"

	"pgcdc/record"
)

// Checker checks the rows of one schema. It is safe for concurrent use.
type Checker struct {
	schema *record.Schema
	rules  []rule
}

// A rule is what remains to be checked of one column in each row.
type rule struct {
	Field
	index int
	value func(record.Cell) *flaw // nil if every value fits
}

// Bind compares the contract with a schema. It returns the problems that every
// row would have, and a Checker for the ones that depend on values.
//
// A date counts as a Timestamp, a uuid as a String, and a decimal as a String
// or, where exact, a number. A JSON column also counts as the Map or Array that
// its document is.
func (c Contract) Bind(schema *record.Schema) (*Checker, []Problem) {
	checker := &Checker{schema: schema}
	var problems []Problem
	for _, name := range c.names() {
		r := rule{Field: c.Fields[name], index: schema.IndexOf(name)}
		if r.index < 0 {
			problems = r.checkAbsent().appendTo(problems, name)
			continue
		}
		var problem *flaw
		r.value, problem = r.bind(schema.Field(r.index))
		problems = problem.appendTo(problems, name)
		if r.Required || r.value != nil {
			checker.rules = append(checker.rules, r)
		}
	}
	if c.Strict {
		for _, column := range schema.Fields() {
			problems = c.appendUndeclared(problems, []string{column.Name})
		}
	}
	return checker, problems
}

func (f Field) bind(column record.Field) (value func(record.Cell) *flaw, problem *flaw) {
	exactly := func(fits func(record.Cell) bool) func(record.Cell) *flaw {
		return func(c record.Cell) *flaw {
			if fits(c) {
				return nil
			}
			return inexact(f.Type)
		}
	}
	switch found := TypeOf(column); {
	case f.Type == found, f.Type.open():
		return nil, nil
	case f.Type == Float64 && found == Int64:
		return exactly(func(c record.Cell) bool { return intFitsFloat(c.Int()) }), nil
	case f.Type == Int64 && found == Float64:
		return exactly(func(c record.Cell) bool { return floatFitsInt(c.Float()) }), nil
	case f.Type.numeric() && found == String && column.Refinement == record.Decimal:
		return exactly(func(c record.Cell) bool {
			n, ok := parseNumber(c.Bytes())
			return ok && n.fits(f.Type)
		}), nil
	case (f.Type == Map || f.Type == Array) && found == JSON:
		return func(c record.Cell) *flaw { return f.checkDocument(c.Bytes()) }, nil
	}
	return nil, wrongType(f.Type, column.TypeName())
}

// Check returns the problems of a row of the bound schema, without those that
// Bind has reported. It skips unsent cells, takes an inexact cell as the
// stand-in that consumers will see, and allocates nothing for a good row.
func (c *Checker) Check(row record.Row) (problems []Problem) {
	cells := row.Cells()
	if !row.Exists() {
		return nil
	}
	if len(cells) != c.schema.Len() {
		return []Problem{{Kind: WrongType, Reason: fmt.Sprintf("the row has %d values and the bound schema %d fields", len(cells), c.schema.Len())}}
	}
	for i := range c.rules {
		r := &c.rules[i]
		var problem *flaw
		if cell := cells[r.index]; cell.IsNull() {
			problem = r.checkNull()
		} else if cell.HasValue() && r.value != nil {
			problem = r.value(cell)
		}
		if problem != nil {
			problems = problem.appendTo(problems, c.schema.Field(r.index).Name)
		}
	}
	return problems
}

package contract

import (
	"encoding/json"
	"maps"
	"math"
	"reflect"
	"slices"
)

// Validate checks a document. Its error is an [*Error] with every problem.
//
// Numbers of any Go type, and [json.Number], fit either numeric type where the
// value is exact. A Timestamp is a time.Time or an ISO 8601 string, and JSON is
// whatever encoding/json can write.
func (c Contract) Validate(document map[string]any) error {
	var problems []Problem
	for _, name := range c.names() {
		if value, present := document[name]; present {
			problems = c.Fields[name].checkValue(indirect(value)).appendTo(problems, name)
		} else {
			problems = c.Fields[name].checkAbsent().appendTo(problems, name)
		}
	}
	if c.Strict {
		problems = c.appendUndeclared(problems, slices.Sorted(maps.Keys(document)))
	}
	if len(problems) > 0 {
		return &Error{problems}
	}
	return nil
}

// Apply validates a document and returns a shallow copy of it in which absent
// fields have their defaults.
func (c Contract) Apply(document map[string]any) (map[string]any, error) {
	if err := c.Validate(document); err != nil {
		return nil, err
	}
	filled := make(map[string]any, len(document))
	maps.Copy(filled, document)
	for name, f := range c.Fields {
		if _, present := document[name]; present || f.Default == nil {
			continue
		}
		value, err := f.defaultValue()
		if err != nil {
			return nil, err
		}
		filled[name] = value
	}
	return filled, nil
}

func (c Contract) appendUndeclared(problems []Problem, names []string) []Problem {
	for _, name := range names {
		if _, declared := c.Fields[name]; !declared {
			problems = undeclared.appendTo(problems, name)
		}
	}
	return problems
}

func (f Field) checkAbsent() *flaw {
	if _, err := f.DefaultCell(); err != nil {
		return &flaw{BadDefault, err.Error()}
	}
	if f.Required && f.Default == nil {
		return missing
	}
	return nil
}

func (f Field) checkNull() *flaw {
	if f.Required {
		return null
	}
	return nil
}

func (f Field) checkValue(value any) *flaw {
	switch found := Infer(value); {
	case value == nil:
		return f.checkNull()
	case f.Type.numeric() && found.numeric():
		if !f.Type.holdsNumber(indirect(value)) {
			return inexact(f.Type)
		}
	case f.Type == JSON:
		if _, err := json.Marshal(value); err != nil {
			return wrongType(JSON, "a value with no JSON form")
		}
	case found == JSON && (f.Type == Map || f.Type == Array):
		raw, _ := value.(json.RawMessage)
		if !json.Valid(raw) {
			return wrongType(f.Type, "invalid JSON")
		}
		return f.checkDocument(raw)
	case f.Type == Timestamp && found == String:
		_, problem := timeCell(reflect.ValueOf(indirect(value)).String())
		return problem
	case found != f.Type && !f.Type.open():
		return wrongType(f.Type, string(found))
	}
	return nil
}

// checkDocument checks that JSON text is of the field's kind.
func (f Field) checkDocument(document []byte) *flaw {
	switch kind := kindOf(document); kind {
	case f.Type:
		return nil
	case nullKind:
		return f.checkNull()
	default:
		return wrongType(f.Type, string(kind))
	}
}

func (t Type) holdsNumber(value any) bool {
	if text, ok := value.(json.Number); ok {
		n, ok := numberOf(text)
		return ok && n.fits(t)
	}
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return t == Int64 || intFitsFloat(v.Int())
	case v.CanFloat():
		return t == Float64 || floatFitsInt(v.Float())
	case t == Int64:
		return v.Uint() <= math.MaxInt64
	default:
		return float64(v.Uint()) < 1<<64 && uint64(float64(v.Uint())) == v.Uint()
	}
}

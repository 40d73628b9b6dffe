package contract_test

import (
	"errors"
	"fmt"

	"pgcdc/record/contract"
)

func Example() {
	order := contract.Contract{Strict: true, Fields: map[string]contract.Field{
		"id":   {Type: contract.Int64, Required: true},
		"city": {Type: contract.String, Default: "unknown"},
	}}
	fmt.Println(order.Apply(map[string]any{"id": 7}))

	err := order.Validate(map[string]any{"city": 12, "colour": "red"})
	if broken, ok := errors.AsType[*contract.Error](err); ok {
		for _, problem := range broken.Problems {
			fmt.Println(problem)
		}
	}
	// Output:
	// map[city:unknown id:7] <nil>
	// field "city": expected string, found int64
	// field "id": required, but absent
	// field "colour": not declared in the strict contract
}

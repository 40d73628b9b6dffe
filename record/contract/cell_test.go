package contract_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/record"
	"pgcdc/record/contract"
)

func TestJSONValuesBecomeCells(t *testing.T) {
	const refused = "refused"
	for want, cases := range map[contract.Type]map[string]string{
		contract.String: {`"a\n\ufffd"`: "a\n\ufffd", `null`: "NULL", `1`: refused, `"\ud800"`: refused, `"a`: refused, ``: refused},
		contract.Int64: {
			`-9223372036854775808`: "-9223372036854775808", `1.50e1`: "15", `-0.0`: "0",
			`9223372036854775808`: refused, `1.5`: refused, `1e99999999999`: refused, `"1"`: refused,
		},
		contract.Float64: {`19.990`: "19.99", `-0`: "-0", `5e-324`: "5e-324", `1e-999`: refused, `9007199254740993`: refused},
		contract.Bool:    {`false`: "false", `0`: refused},
		contract.Bytes:   {`"AP8="`: `\x00ff`, `"!"`: refused},
		contract.Timestamp: {
			`"2024-03-10T13:00:00.5+01:00"`: "2024-03-10 12:00:00.5+00", `"2024-03-10"`: "2024-03-10 00:00:00+00",
			`"2024-03-10 12:00:00+00"`: "2024-03-10 12:00:00+00", `"2024-03-10T12:00:00.0000001Z"`: refused, `0`: refused,
		},
		contract.Map:   {`{"a": 1}`: `{"a": 1}`, `[]`: refused},
		contract.Array: {`[1]`: `[1]`, `{}`: refused},
		contract.Any:   {`"a"`: `"a"`, `null`: "NULL"},
	} {
		for raw, text := range cases {
			got := refused
			if cell, err := want.Cell(json.RawMessage(raw)); err == nil {
				got = want.Field("f").Text(cell)
			}
			assert.Equal(t, text, got, "%s of %s", want, raw)
		}
	}
}

func TestExactnessAgreesWithRationals(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 4))
	for range 20_000 {
		text := fmt.Sprintf("%d.%0*de%d", int64(random.Uint64())>>random.IntN(64), random.IntN(4), random.IntN(3)*50, random.IntN(9)-4)
		value, _ := new(big.Rat).SetString(text)
		nearest, binaryExact := value.Float64()
		printed, _ := new(big.Rat).SetString(strconv.FormatFloat(nearest, 'e', -1, 64))
		isInt := value.IsInt() && value.Num().IsInt64()

		cell, err := contract.Int64.Cell(json.RawMessage(text))
		require.Equal(t, isInt, err == nil, text)
		require.True(t, err != nil || cell.Int() == value.Num().Int64(), text)
		cell, err = contract.Float64.Cell(json.RawMessage(text))
		require.Equal(t, printed.Cmp(value) == 0 || isInt && binaryExact, err == nil, text)
		require.True(t, err != nil || cell.Float() == nearest, text)
	}
}

func FuzzCell(f *testing.F) {
	for _, raw := range []string{`-1.5E+3`, `"\ud83d\ude00"`, `"2024-03-10"`, `{"a":[]}`, `true`} {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		for _, want := range []contract.Type{
			contract.String, contract.Int64, contract.Float64, contract.Bool, contract.Timestamp, contract.Bytes, contract.Map, contract.Any,
		} {
			if cell, err := want.Cell(json.RawMessage(raw)); err == nil {
				require.NoError(t, record.ValidateValue(want.Field("f"), cell))
			}
		}
	})
}

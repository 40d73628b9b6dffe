package contract_test

import (
	"encoding/json"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/record/contract"
)

type fields = map[string]contract.Field

func kinds(problems []contract.Problem) map[string]contract.Kind {
	found := map[string]contract.Kind{}
	for _, p := range problems {
		found[p.Field] += p.Kind
	}
	return found
}

func TestValidateReportsEveryProblemAndNoValue(t *testing.T) {
	c := contract.Contract{Strict: true, Fields: fields{
		"absent":    {Required: true},
		"defaulted": {Type: contract.String, Required: true, Default: "x"},
		"null":      {Type: contract.String, Required: true, Default: "x"},
		"optional":  {Type: contract.String},
		"text":      {Type: contract.Int64},
		"time":      {Type: contract.Timestamp},
		"fraction":  {Type: contract.Int64},
		"broken":    {Type: contract.Bool, Default: "x"},
	}}
	err := c.Validate(map[string]any{
		"null": (*string)(nil), "optional": nil, "text": "4242", "time": "4242", "fraction": 4242.5, "extra": 4242,
	})
	var broken *contract.Error
	require.ErrorAs(t, err, &broken)
	assert.Equal(t, map[string]contract.Kind{
		"absent": contract.Missing, "null": contract.Null, "text": contract.WrongType, "time": contract.WrongType,
		"fraction": contract.Inexact, "extra": contract.Undeclared, "broken": contract.BadDefault,
	}, kinds(broken.Problems))
	assert.NotContains(t, err.Error(), "4242")
}

func TestWhichValuesFit(t *testing.T) {
	for want, c := range map[contract.Type]struct{ good, bad []any }{
		contract.Int64: {
			[]any{int8(1), uint64(math.MaxInt64), 3.0, float64(math.MinInt64), json.Number("1e3"), json.Number("9007199254740993"), new(5)},
			[]any{uint64(1 << 63), 0.5, math.NaN(), math.Inf(1), float64(1 << 63), json.Number("1.5"), json.Number("x"), json.Number(""), "1", true},
		},
		contract.Float64: {
			[]any{float32(0.1), math.NaN(), 1 << 60, uint64(1 << 63), json.Number("19.99")},
			[]any{1<<53 + 1, math.MaxInt64, uint64(math.MaxUint64), json.Number("9007199254740993"), json.Number("1e999"), json.Number(`"1"`)},
		},
		contract.String:    {[]any{""}, []any{json.Number("1"), []byte("a")}},
		contract.Bytes:     {[]any{[]byte{}}, []any{"YQ=="}},
		contract.Timestamp: {[]any{time.Now(), "2024-03-10T12:00:00Z"}, []any{"noon", 1}},
		contract.JSON:      {[]any{json.RawMessage("null"), 1, map[string]int{}}, []any{json.RawMessage("{"), func() {}}},
		contract.Array:     {[]any{[]int{}, [1]string{}, json.RawMessage(" []")}, []any{[]byte{}, json.RawMessage("{}"), json.RawMessage("[")}},
		contract.Map:       {[]any{map[string]int{}, json.RawMessage("{}")}, []any{[]any{}, json.RawMessage("null")}},
		contract.Any:       {[]any{1, struct{}{}}, []any{nil}},
	} {
		one := contract.Contract{Fields: fields{"f": {Type: want, Required: true}}}
		for _, value := range c.good {
			require.NoError(t, one.Validate(map[string]any{"f": value}), "%s %#v", want, value)
		}
		for _, value := range c.bad {
			require.Error(t, one.Validate(map[string]any{"f": value}), "%s %#v", want, value)
		}
	}
}

func TestInfer(t *testing.T) {
	for want, values := range map[contract.Type][]any{
		contract.String: {"", new("")}, contract.Int64: {1, uint8(1), json.Number("1")}, contract.Float64: {1.0, json.Number("1.5")},
		contract.Bool: {true}, contract.Timestamp: {time.Time{}}, contract.Bytes: {[]byte{}}, contract.JSON: {json.RawMessage("1")},
		contract.Array: {[]string{}}, contract.Map: {map[string]any{}}, contract.Any: {nil, (*int)(nil), struct{}{}},
	} {
		for _, value := range values {
			assert.Equal(t, want, contract.Infer(value), "%#v", value)
		}
	}
}

func TestADefaultStandsInOnlyForAnAbsentField(t *testing.T) {
	c := contract.Contract{Fields: fields{
		"absent": {Type: contract.Int64, Default: json.Number("9007199254740993")},
		"null":   {Type: contract.String, Default: "x"},
		"none":   {Type: contract.String},
	}}
	document := map[string]any{"null": nil}
	filled, err := c.Apply(document)
	require.NoError(t, err)
	assert.Equal(t, map[string]any{"absent": int64(9007199254740993), "null": nil}, filled)
	assert.Len(t, document, 1)
}

func TestJSONFormIsStable(t *testing.T) {
	c := contract.Contract{Strict: true, Fields: fields{
		"big":    {Type: contract.Int64, Default: int64(math.MaxInt64)},
		"zero":   {Type: contract.Bool, Default: false},
		"bytes":  {Type: contract.Bytes, Default: []byte{0xff}},
		"time":   {Type: contract.Timestamp, Default: time.Unix(1, 0).UTC()},
		"struct": {Default: struct{ Z, A float64 }{1e21, 1}},
		"raw":    {Type: contract.Map, Default: json.RawMessage(`{"z": "\u0041<", "a": 1.0}`)},
	}}
	first, err := json.Marshal(c)
	require.NoError(t, err)
	var stored contract.Contract
	require.NoError(t, json.Unmarshal(first, &stored))
	second, err := json.Marshal(stored)
	require.NoError(t, err)
	assert.Equal(t, string(first), string(second))

	filled, err := stored.Apply(nil)
	require.NoError(t, err)
	for _, name := range []string{"big", "zero", "bytes", "time"} {
		assert.Equal(t, c.Fields[name].Default, filled[name])
	}
}

func TestTypeNames(t *testing.T) {
	var parsed contract.Type
	require.NoError(t, parsed.UnmarshalText([]byte("Float64")))
	assert.Equal(t, contract.Float64, parsed)
	require.ErrorContains(t, parsed.UnmarshalText([]byte("float")), "use one of")
}

func TestRegistryRefusesWhatItCannotKeep(t *testing.T) {
	var registry contract.Registry
	require.Error(t, registry.Register("", contract.Contract{}))
	require.Error(t, registry.Register("a", contract.Contract{Fields: fields{"f": {Type: "text"}}}))
	require.Error(t, registry.Register("a", contract.Contract{Fields: fields{"f": {Type: contract.Int64, Default: "x"}}}))
	_, ok := registry.Get("a")
	assert.False(t, ok)
}

func TestARegisteredContractNeverChanges(t *testing.T) {
	var (
		registry contract.Registry
		wins     atomic.Int32
		callers  sync.WaitGroup
	)
	for range 16 {
		callers.Go(func() {
			tags := []any{"new"}
			if registry.Register("a", contract.Contract{Fields: fields{"tags": {Default: tags}}}) == nil {
				wins.Add(1)
			}
			tags[0] = "changed"
			got, _ := registry.Get("a")
			assert.Equal(t, fields{"tags": {Default: []any{"new"}}}, got.Fields)
			clear(got.Fields)
		})
	}
	callers.Wait()
	assert.EqualValues(t, 1, wins.Load())
}

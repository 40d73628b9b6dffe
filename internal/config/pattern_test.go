package config

import (
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/record"
)

func pattern(t *testing.T, text string) Pattern {
	t.Helper()
	p, err := ParsePattern(text)
	require.NoError(t, err)
	return p
}

func randomName(random *rand.Rand, alphabet string) string {
	letters, name := strings.Split(alphabet, ""), make([]string, 1+random.IntN(5))
	for i := range name {
		name[i] = letters[random.IntN(len(letters))]
	}
	return strings.Join(name, "")
}

func TestWildcardsAgreeWithPathMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(8, 8))
	for range 10_000 {
		glob, name := randomName(random, "aAé**"), randomName(random, "aÉé")
		want, err := path.Match(strings.ToLower(glob), strings.ToLower(name))
		require.NoError(t, err)
		require.Equal(t, want, pattern(t, glob).Match(public(name)), "%s on %s", glob, name)
		require.False(t, pattern(t, glob).Match(record.Table{Schema: "other", Name: name}))
	}
}

func TestAnyTableCanBeNamedAsItIsPrinted(t *testing.T) {
	random := rand.New(rand.NewPCG(9, 9))
	for range 2000 {
		table := record.Table{Schema: randomName(random, `aA".`), Name: randomName(random, `aA"., *$`)}
		p := pattern(t, table.String())
		require.True(t, p.Explicit())
		require.True(t, p.Match(table))
		require.Equal(t, table, p.asTyped())
		require.Equal(t, p, pattern(t, p.String()))
	}
}

func TestMalformedPatterns(t *testing.T) {
	for _, text := range []string{"", ".", "a.", "a.b.c", `""`, `"a`, `a"b"`, "a b", "a,b", "public.%"} {
		_, err := ParsePattern(text)
		require.Error(t, err, text)
	}
}

func TestPick(t *testing.T) {
	known := []record.Table{public("Orders"), public("orders"), public("Items")}
	for text, want := range map[string]string{"Orders": "Orders", "orders": "orders", "items": "Items"} {
		got, err := pattern(t, text).Pick(known)
		require.NoError(t, err)
		assert.Equal(t, public(want), got)
	}
	_, err := pattern(t, "ORDERS").Pick(known)
	require.EqualError(t, err, "public.ORDERS is ambiguous\n  fix: write one of public.\"Orders\", public.orders")
	_, err = pattern(t, `"items"`).Pick(known)
	require.ErrorContains(t, err, `write one of public."Items", public."Orders", public.orders`)
}

func TestSelection(t *testing.T) {
	c := mustLoad(t, `
tables: [a*, named, gone]
exclude: ['*_old', gone]
table:
  ab: {columns: [folded]}
  '"AB"': {columns: [exact]}
  idle: {format: flat}
  view: &polled {poll: {cursor: at, key: id}}
  view_old: *polled`)
	for name, want := range map[string][2]bool{
		"ab": {true, false}, "named": {true, true}, "view": {true, true},
		"a_old": {}, "gone": {}, "idle": {}, "view_old": {},
	} {
		assert.Equal(t, want, [2]bool{c.Selects(public(name)), c.Names(public(name))}, name)
	}
	for name, want := range map[string][]string{"ab": {"folded"}, "Ab": {"folded"}, "AB": {"exact"}, "abc": nil} {
		assert.Equal(t, want, c.For(public(name)).Columns, name)
	}
	assert.Len(t, c.TablePatterns(), 5)
}

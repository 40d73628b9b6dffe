package topics_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

func TestOrdinaryNamesPassUnchanged(t *testing.T) {
	table := record.Table{Schema: "my_app", Name: "Order-items_2"}
	require.Equal(t, "shop.my_app.Order-items_2", topics.Name("shop", table, 1, nil))
	require.Equal(t, "shop.my_app.Order-items_2.v2", topics.Name("shop", table, 2, nil))
}

func TestNamesAreLegalAndNeverCollide(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 1)), []string{"a", "_", ".", "-2E", "v2", strings.Repeat("ö", 15)}
	word := func() string { return pieces[random.IntN(len(pieces))] + pieces[random.IntN(len(pieces))] }
	taken := topics.Taken{}
	seen := map[string]bool{}
	for range 500 {
		name := topics.Name(strings.Repeat("p", 50), record.Table{Schema: word(), Name: word()}, 1+random.IntN(2), taken)
		require.Regexp(t, `^[\w.-]{1,249}$`, name)
		asKafkaSeesIt := strings.ReplaceAll(name, "_", ".")
		require.False(t, seen[asKafkaSeesIt], name)
		taken, seen[asKafkaSeesIt] = taken.Add(name), true
	}
}

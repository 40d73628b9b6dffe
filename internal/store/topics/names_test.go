package topics_test

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/config"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

func nameOf(t *testing.T, pipeline string, table record.Table, generation int, taken topics.Taken) string {
	cfg := config.Default()
	cfg.Name = pipeline
	name, err := topics.Name(cfg, table, generation, taken)
	require.NoError(t, err)
	return name
}

func TestOrdinaryNamesPassUnchanged(t *testing.T) {
	table := record.Table{Schema: "my_app", Name: "Order-items_2"}
	require.Equal(t, "shop.my_app.Order-items_2", nameOf(t, "shop", table, 1, nil))
	require.Equal(t, "shop.my_app.Order-items_2.v2", nameOf(t, "shop", table, 2, nil))
}

func TestNamesAreLegalAndNeverCollide(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(1, 1)), []string{"a", "_", ".", "-2E", "v2", strings.Repeat("ö", 15)}
	word := func() string { return pieces[random.IntN(len(pieces))] + pieces[random.IntN(len(pieces))] }
	taken := topics.Taken{}
	seen := map[string]bool{}
	for range 500 {
		name := nameOf(t, strings.Repeat("p", 50), record.Table{Schema: word(), Name: word()}, 1+random.IntN(2), taken)
		require.Regexp(t, `^[\w.-]{1,249}$`, name)
		asKafkaSeesIt := strings.ReplaceAll(name, "_", ".")
		require.False(t, seen[asKafkaSeesIt], name)
		taken.Add(record.Table{}, name)
		seen[asKafkaSeesIt] = true
	}
}

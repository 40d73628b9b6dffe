//go:build torture

package torture

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTorture(t *testing.T) {
	chosen, binary, servers := parseSeeds(t, *seeds), build(t), startCluster(t)
	struck, total := map[string]int{}, newVerdict()
	for _, seed := range chosen {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			tr := servers.newTrial(t, binary, seed)
			v := tr.run(faults, *duration)
			t.Logf("%d faults: %s\n%s", add(struck, tr.struck), tally(tr.struck), v)
			add(total.checked, v.checked)
			add(total.broken, v.broken)
			require.Empty(t, v.broken)
			require.Positive(t, v.checked["changes"])
		})
	}
	t.Logf("in all, %d faults: %s\n%s", add(map[string]int{}, struck), tally(struck), total)
}

// add adds counts to total, and returns their sum.
func add(total, counts map[string]int) (sum int) {
	for name, n := range counts {
		total[name] += n
		sum += n
	}
	return sum
}

func parseSeeds(t *testing.T, list string) (seeds []uint64) {
	for span := range strings.SplitSeq(list, ",") {
		from, to, _ := strings.Cut(span, "-")
		first, firstErr := strconv.ParseUint(from, 10, 63)
		last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 63)
		require.True(t, firstErr == nil && lastErr == nil && first <= last, "%q is no seed or range of seeds\n  fix: write SEEDS as 7, 1-20 or 3,9", span)
		for seed := first; seed <= last; seed++ {
			seeds = append(seeds, seed)
		}
	}
	return seeds
}

//go:build torture

package torture

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"pgcdc/internal/test/testbed/audit"
)

func TestPlantedInReplays(t *testing.T) {
	var live []audit.Event
	for stamp := range int64(4) {
		live = append(live, audit.Event{Op: "u", After: audit.Row{"id": int64(1), "stamp": stamp}, Position: audit.Position{LSN: uint64(stamp + 1)}})
	}
	for replayed, want := range []string{"lost 3", "lost 2", "lost 1", "none", "invented 1"} {
		v := newVerdict()
		v.checkReplay(live, live[:replayed], 3)
		assert.Equal(t, want, tally(v.broken), "a replay of %d changes", replayed)
	}
}

func TestPlantedInBodies(t *testing.T) {
	ledger := map[change]string{{"items", 0, 9}: digestOf("its own")}
	update := func(body any) audit.Event {
		return audit.Event{Op: "u", After: audit.Row{"stamp": int64(9), "body": body}}
	}
	reread, unavailable := update("its own"), update(nil)
	reread.Reread, unavailable.Unavailable = []string{"body"}, []string{"body"}
	for want, event := range map[string]audit.Event{"none": update("its own"), "corrupt 1": update("later"), "marked 1": reread, "corrupt 1, marked 1": unavailable} {
		v := newVerdict()
		v.checkBodies("items", []audit.Event{event}, ledger)
		assert.Equal(t, want, tally(v.broken))
	}
}

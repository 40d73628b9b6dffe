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
	large, newer, small := bodyOf(1, 150), bodyOf(2, 600), bodyOf(3, 1)
	event := func(op string, stamp int64, vouched string, body any) audit.Event {
		return audit.Event{Op: op, After: audit.Row{"stamp": stamp, "digest": digestOf(vouched), "body": body}}
	}
	reread := func(e audit.Event) audit.Event { e.Reread = []string{"body"}; return e }
	unavailable := func(e audit.Event) audit.Event { e.Unavailable = []string{"body"}; return e }
	for name, c := range map[string]struct {
		event audit.Event
		want  string
	}{
		"a newer body, reread":         {reread(event("u", 9, large, newer)), "none"},
		"a large body, unavailable":    {unavailable(event("u", 9, large, nil)), "none"},
		"a newer body, unmarked":       {event("u", 9, large, newer), "corrupt 1"},
		"a body that nobody wrote":     {reread(event("u", 9, large, "other")), "corrupt 1"},
		"unavailable, but not null":    {unavailable(event("u", 9, large, newer)), "corrupt 1"},
		"a mark on a copied row":       {unavailable(event("r", 9, large, nil)), "excused 1"},
		"a mark on a small body":       {unavailable(event("u", 9, small, nil)), "excused 1"},
		"a mark on a body that is new": {reread(event("u", 1, large, newer)), "excused 1"},
	} {
		v := newVerdict()
		v.checkBodies("items", []audit.Event{event("c", 2, newer, newer), event("c", 3, small, small), c.event})
		assert.Equal(t, c.want, tally(v.broken), name)
	}
}

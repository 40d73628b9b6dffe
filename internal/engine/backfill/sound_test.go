package backfill

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/internal/store/state"
)

func TestSoundBackfillInheritsTheDoubtsOfWhatItReplaces(t *testing.T) {
	askedFor := catalog.Repair{All: true, Prune: true, Sound: true}
	many := strings.Repeat("x", maxQueuedKeyBytes)
	for name, c := range map[string]struct {
		before func(*Queue)
		sound  bool
	}{
		"nothing":         {func(*Queue) {}, true},
		"a person's key":  {func(q *Queue) { q.AddKeys([]state.Key{{Values: []string{"1"}, Request: 1}}) }, true},
		"a withheld key":  {func(q *Queue) { q.AddKeys([]state.Key{{Values: []string{"1"}}}) }, false},
		"a repair":        {func(q *Queue) { q.Schedule(catalog.Everything("a gap")) }, false},
		"a postponed one": {func(q *Queue) { q.Postpone(catalog.Everything("a rewrite")) }, false},
		"too many keys": {func(q *Queue) {
			q.Schedule(askedFor)
			q.AddKeys([]state.Key{{Values: []string{many}}})
		}, false},
	} {
		q := newKeyedQueue(t)
		q.stored.Fingerprint = &catalog.Fingerprint{}
		c.before(q)
		q.Schedule(askedFor)
		_, sound := q.stored.SoundFrom()
		require.Equal(t, c.sound, sound, name)
	}
}

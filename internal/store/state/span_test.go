package state_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// A partition that is attached a second time must not lose its first span, or a
// replay would leave out its earlier rows.
func TestSpansKeepTheirPast(t *testing.T) {
	spans := state.Spans{}.Set(false, 5).Set(true, 10).Set(true, 15).Set(false, 20).Set(true, 30)
	for lsn, want := range map[record.LSN]bool{9: false, 10: true, 19: true, 20: false, 30: true, 99: true} {
		require.Equal(t, want, spans.Contain(lsn), lsn)
	}
}

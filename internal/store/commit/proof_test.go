package commit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/store/commit"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

var earlier, last, later = state.Commit{LSN: 40, XID: 4, Time: 4}, state.Commit{LSN: 60, XID: 6, Time: 6}, state.Commit{LSN: 100, XID: 9, Time: 9}

// resume opens the successor of a writer that was shown last, and came to a position.
func (f fixture) resume(next record.Position, start record.LSN) *commit.Writer {
	w := f.open()
	require.NoError(f, w.Show(last))
	w.Reach(commit.Point{Position: next})
	require.NoError(f, w.CommitNow())
	w = f.open()
	w.Prove(start)
	return w
}

func TestProof(t *testing.T) {
	idle, inside := at(100).Position, record.Position{Commit: last.LSN, Ordinal: 3}
	for name, c := range map[string]struct {
		next  record.Position
		start record.LSN
		shown []state.Commit
		gap   bool
	}{
		"the same history":         {idle, 60, []state.Commit{last, later}, false},
		"a lagging table":          {idle, 40, []state.Commit{earlier, last}, false},
		"a slot that is past it":   {idle, 70, nil, false},
		"inside a transaction":     {inside, 60, []state.Commit{last}, false},
		"inside one that is gone":  {inside, 60, nil, true},
		"another xid":              {idle, 60, []state.Commit{{LSN: 60, XID: 7, Time: 6}}, true},
		"another time":             {idle, 60, []state.Commit{{LSN: 60, XID: 6, Time: 7}}, true},
		"one more, after the slot": {idle, 70, []state.Commit{{LSN: 80}}, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := setUp(t).resume(c.next, c.start)
			err := w.Pass(c.start)
			for _, shown := range c.shown {
				require.NoError(t, err)
				err = w.Show(shown)
			}
			if err == nil {
				err = w.Pass(100)
			}
			if c.gap {
				require.ErrorIs(t, err, state.ErrGap)
				return
			}
			require.NoError(t, err)
			require.False(t, w.Proving())
		})
	}
}

func TestCrashCannotSkipTheProof(t *testing.T) {
	w := setUp(t).resume(at(100).Position, 40)
	require.NoError(t, w.Show(earlier))
	w.Reach(at(50))
	require.NoError(t, w.CommitNow())
	require.Zero(t, w.Acknowledgeable())
	require.Equal(t, last, w.State().Checkpoint.Last)

	require.NoError(t, w.Show(last))
	require.NoError(t, w.Show(later))
	w.Reach(at(110))
	require.NoError(t, w.CommitNow())
	require.EqualValues(t, 110, w.Acknowledgeable())
	require.Equal(t, later, w.State().Checkpoint.Last)
}

func TestLaggingTableGivesAnEarlierReleasesStateNoLastTransaction(t *testing.T) {
	f := setUp(t)
	w := f.open()
	w.Reach(at(100))
	require.NoError(t, w.CommitNow())

	w = f.open()
	w.Prove(40)
	require.NoError(t, w.Show(earlier))
	w.Reach(at(50))
	require.NoError(t, w.CommitNow())
	require.Zero(t, w.State().Checkpoint.Last, "the transactions after it would be taken for a gap")
}

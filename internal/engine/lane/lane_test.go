package lane

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/record"
	"pgcdc/record/fault"
)

func always() bool { return true }

func at(n int) record.Origin {
	return record.Origin{Position: record.Position{Commit: record.LSN(n), Ordinal: int64(n % 7)}, LSN: 3, XID: uint32(n), CommitTime: -int64(n)}
}

// drain plays the loop until the lanes are empty.
func drain(s *Set) error {
	for {
		if err := s.Run(always); err != nil || s.Idle() {
			return err
		}
		if !s.Queued() {
			s.Wake(<-s.Woken())
		}
	}
}

// recorder is a lane that takes a few rows in each turn, and notes them.
type recorder struct {
	*Lane
	got []string
}

func newRecorder(s *Set) *recorder {
	r := &recorder{}
	r.Lane = s.NewLane("t", func() error {
		if err := r.Turn(); err != nil {
			return err
		}
		window, err := r.Rows()
		taken := 0
		for row := range window.All() {
			if taken == 3 {
				break
			}
			r.got, taken = append(r.got, describe(row)), taken+1
		}
		r.Drop(window, taken)
		return err
	})
	return r
}

func describe(row Row) string { return fmt.Sprint(row.Origin, row.OID, row.Leaf, string(row.Message)) }

func TestEntriesComeBackInOrderFromMemoryAndDisk(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	s := NewSet(t.Context(), dir)
	s.store.budget = 100 << 10
	relations := []*catalog.Relation{{OID: 1}, {OID: 2}}
	lanes, want, spilled := []*recorder{newRecorder(s), newRecorder(s), newRecorder(s)}, make([][]string, 3), false
	for n := 1; n <= 3000; n++ {
		i := random.IntN(len(lanes))
		l := lanes[i]
		if random.IntN(50) == 0 {
			l.Do(at(n), func() error {
				l.got = append(l.got, fmt.Sprint("task ", n))
				return nil
			})
			want[i] = append(want[i], fmt.Sprint("task ", n))
		} else {
			row := Row{at(n), Source{relations[n%2], n%3 == 0}, []byte(strings.Repeat(fmt.Sprint(n), 1+random.IntN(400)))}
			l.Park(row)
			want[i] = append(want[i], describe(row))
		}
		if n%20 == 0 {
			require.NoError(t, s.Run(always))
			memory, disk := s.Parked()
			require.LessOrEqual(t, memory, s.store.budget)
			spilled = spilled || disk > 0
		}
	}
	require.True(t, spilled)
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, files, "parked rows have no name on disk")

	require.NoError(t, drain(s))
	for i, l := range lanes {
		require.Equal(t, want[i], l.got)
	}
	memory, disk := s.Parked()
	require.Zero(t, memory+disk)
	require.Empty(t, s.store.files)
}

func TestRowsThatCannotGoToDiskStayInMemory(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	s := NewSet(t.Context(), file)
	s.store.budget = 10
	l := newRecorder(s)
	l.Park(Row{at(1), Source{Relation: &catalog.Relation{}}, []byte("a row")})
	require.NoError(t, s.Run(func() bool { return false }))
	require.ErrorContains(t, s.Full(), "the stream is slowed")
	require.NoError(t, drain(s))
	require.NoError(t, s.Full())
	require.Len(t, l.got, 1)
}

func TestLaneThatWaitsHoldsItsPlaceAndNoOtherLane(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	s := NewSet(ctx, t.TempDir())
	slow, quick, ended := s.NewLane("slow", nil), s.NewLane("quick", nil), false
	slow.Do(at(1), func() error {
		defer func() { ended = true }()
		slow.Pass()
		return Receive(slow, "ever", make(chan int))
	})
	slow.Do(at(2), func() error { return errors.New("it has overtaken") })
	quick.Do(at(3), func() error { return nil })
	require.NoError(t, s.Run(always))

	require.True(t, quick.Idle())
	require.Equal(t, "ever", slow.Waiting().For)
	resume, _ := slow.Resume()
	require.Equal(t, at(2), resume)
	cancel()
	s.Close()
	require.True(t, ended)
}

func TestOnlyAPermanentErrorEndsARetry(t *testing.T) {
	s := NewSet(t.Context(), t.TempDir())
	l, failures := s.NewLane("t", nil), []error{errors.New("an outage"), fault.Permanent(errors.New("a refusal"), "")}
	l.Do(at(1), func() error {
		return l.Insist("a server", func(context.Context) error {
			err := failures[0]
			failures = failures[1:]
			return err
		})
	})
	require.ErrorContains(t, drain(s), "a refusal")
	resume, _ := l.Resume()
	require.Equal(t, at(1), resume, "a failed entry stays")
}

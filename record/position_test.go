package record_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/record"
)

func TestMalformedPositions(t *testing.T) {
	for _, text := range []string{"", "16", "/", "1/", "G/1", "1/2/3", "100000000/0", "0/100000000", "-1/0", "0x1/0"} {
		_, err := record.ParseLSN(text)
		require.ErrorContains(t, err, "is not an LSN", text)
	}
	for _, text := range []string{"", "1/2", "1/2:", "1/2:-1", "1/2:A", ":1", "1/2:9223372036854775808"} {
		_, err := record.ParsePosition(text)
		require.ErrorContains(t, err, "is not a position", text)
	}
}

func TestPositionsOrderByCommitThenOrdinal(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	draw := func() record.Position {
		return record.Position{Commit: record.LSN(random.Uint64N(4) << 62), Ordinal: random.Int64N(10)}
	}
	padded := func(p record.Position) string { return fmt.Sprintf("%020d %d", uint64(p.Commit), p.Ordinal) }
	for range 2000 {
		a, b := draw(), draw()
		require.Equal(t, padded(a) < padded(b), a.Before(b))
		require.Equal(t, a.Before(b), a.Compare(b) < 0)
		require.Equal(t, a == b, a.Compare(b) == 0)
	}
}

func FuzzLSN(f *testing.F) {
	f.Add("16/b374d848")
	f.Add("FFFFFFFF/FFFFFFFF")
	f.Fuzz(func(t *testing.T, text string) {
		var lsn, again record.LSN
		if lsn.UnmarshalText([]byte(text)) == nil {
			require.NoError(t, again.UnmarshalText([]byte(lsn.String())))
			require.Equal(t, lsn, again)
		}
	})
}

func FuzzPosition(f *testing.F) {
	f.Add("16/b374d848:3")
	f.Add("0/0:9223372036854775807")
	f.Fuzz(func(t *testing.T, text string) {
		var position, again record.Position
		if position.UnmarshalText([]byte(text)) == nil {
			require.Equal(t, fmt.Sprintf("a %s:%d", position.Commit, position.Ordinal), string(position.Append([]byte("a "))))
			require.NoError(t, again.UnmarshalText([]byte(position.String())))
			require.Equal(t, position, again)
		}
	})
}

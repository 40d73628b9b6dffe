package kafka

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
)

func requireRoundTrip(t *testing.T, data []byte) (compressedSize int) {
	t.Helper()
	frame := appendLZ4(nil, data)
	back, err := io.ReadAll(lz4.NewReader(bytes.NewReader(frame)))
	require.NoError(t, err)
	require.True(t, bytes.Equal(data, back), "%d bytes", len(data))
	return len(frame)
}

func TestLZ4AgreesWithTheLibrary(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random, plain, compressed := rand.New(source), 0, 0
	for range 600 {
		var data []byte
		for size := random.IntN(1 << random.IntN(19)); len(data) < size; {
			noise := make([]byte, 1+random.IntN(1<<random.IntN(10)))
			_, _ = source.Read(noise)
			data = append(data, noise...)
			for from, n := len(data)-1-random.IntN(min(len(data), 2000)), random.IntN(600); n > 0; from, n = from+1, n-1 {
				data = append(data, data[from])
			}
		}
		plain, compressed = plain+len(data), compressed+requireRoundTrip(t, data)
	}
	require.Less(t, compressed, plain*6/10)
}

func FuzzLZ4(f *testing.F) {
	f.Add(bytes.Repeat([]byte("abcdefghi"), 40))
	f.Fuzz(func(t *testing.T, data []byte) { requireRoundTrip(t, data) })
}

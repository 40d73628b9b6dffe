package kafka

import (
	"bytes"
	"testing"

	"github.com/segmentio/kafka-go/compress"
	"github.com/stretchr/testify/require"
)

func TestLZ4FramesHaveSmallBlocksAndNoChecksum(t *testing.T) {
	const start = "before" + "\x04\x22\x4d\x18\x60\x40\x82" // magic, independent blocks, 64 KiB, checksum of the two
	repeated := bytes.Repeat(noise(100), 3000)
	for _, data := range [][]byte{repeated, noise(1), noise(200_000), repeated[:64<<10]} {
		out, err := appendCompressed([]byte("before"), data, compress.Lz4)
		require.NoError(t, err)
		require.Equal(t, start, string(out[:len(start)]))
		back, err := decompress(new(bytes.Buffer), out[len("before"):], compress.Lz4)
		require.NoError(t, err)
		require.True(t, bytes.Equal(data, back), "%d bytes", len(data))
	}
}

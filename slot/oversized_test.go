package slot

import (
	"bufio"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func frameOf(message string) string {
	body := "w" + strings.Repeat("\x00", 24) + message
	return "d" + string(binary.BigEndian.AppendUint32(nil, uint32(4+len(body)))) + body
}

func TestValuesPastTheLimitAreDropped(t *testing.T) {
	const head, short, long, dropped = "U\x00\x00\x00\x01", "t\x00\x00\x00\x03abc", "t\x00\x00\x00\x04abcd", "x\x00\x00\x00\x04"
	for message, want := range map[string]string{
		head + "O\x00\x02" + long + "nN\x00\x03u" + long + short: head + "O\x00\x02" + dropped + "nN\x00\x03u" + dropped + short,
		"M" + long: "M" + long,
	} {
		frame := frameOf(message)
		got, err := dropValues(bufio.NewReader(strings.NewReader(frame)), 3)
		require.NoError(t, err)
		require.Equal(t, frameOf(want), string(got))
		if message[0] == 'U' {
			_, err = dropValues(bufio.NewReader(strings.NewReader(frame[:len(frame)-1])), 3)
			require.Error(t, err)
		}
	}
}

package kafka

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNearest(t *testing.T) {
	for _, c := range []struct {
		wanted, standard string
		least, most      float64
		want             string // empty if the setting is left out
	}{
		{"5", "100", 0, 200, "5"},
		{"5", "100", 50, 200, "50"},
		{"5", "100", 100, 200, "100"},
		{"500", "100", 0, 499, "499"},
		{"5", "9223372036854775807", 1e6, 1e19, "1000000"},
		{"-1", "100", 0, 7000, "7000"},
		{"0.1", "0.5", 0.25, 1, "0.25"},
		{"5", "100", 101, 200, ""},
		{"5", "", 50, 200, ""},
		{"zstd", "producer", 1, 1, ""},
	} {
		got, found, err := nearest(c.wanted, c.standard, func(value string) (bool, error) {
			n, _ := strconv.ParseFloat(value, 64)
			return c.least <= n && n <= c.most, nil
		})
		require.NoError(t, err)
		require.Equal(t, c.want, got, "%+v", c)
		require.Equal(t, c.want != "", found, "%+v", c)
	}
}

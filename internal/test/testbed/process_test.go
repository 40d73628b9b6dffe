package testbed_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed"
)

func TestProcessReportsItsOutputAndEnd(t *testing.T) {
	p, err := testbed.StartProcess("sh", []string{"-c", "echo $WORD >&2; exit 3"}, "WORD=hello")
	require.NoError(t, err)
	require.NoError(t, p.WaitForLog("hello", time.Minute))
	require.ErrorContains(t, p.WaitForLog("goodbye", time.Hour), "exit status 3")
	code, err := p.Wait(0)
	require.NoError(t, err)
	require.Equal(t, 3, code)
}

func TestProcessIsMeasuredAndKilled(t *testing.T) {
	p, err := testbed.StartProcess("sh", []string{"-c", "while :; do :; done"})
	require.NoError(t, err)
	defer p.Kill()
	require.Eventually(t, func() bool { return p.CPU() > 0 && p.PeakRSS() > 0 }, time.Minute, 10*time.Millisecond)
	_, err = p.Wait(time.Millisecond)
	require.ErrorContains(t, err, "still running")

	p.Kill()
	code, err := p.Wait(0)
	require.NoError(t, err)
	require.Equal(t, -1, code)
	require.Positive(t, p.CPU())
	require.Positive(t, p.PeakRSS())
}

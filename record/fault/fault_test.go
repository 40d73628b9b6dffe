package fault_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/record/fault"
)

func TestFixAndPermanenceSurviveWrapping(t *testing.T) {
	advised := fmt.Errorf("read topic t: %w", fault.Advise(io.EOF, "start the broker"))
	require.EqualError(t, advised, "read topic t: EOF\n  fix: start the broker")
	require.ErrorIs(t, advised, io.EOF)
	require.False(t, fault.IsPermanent(advised))

	permanent := fault.Permanent(advised, "")
	require.True(t, fault.IsPermanent(errors.Join(advised, permanent)))
	cause, fix := fault.Split(permanent)
	require.Equal(t, []string{"read topic t: EOF", "start the broker"}, []string{cause, fix})
}

func TestUsersTextIsNotTakenForAFix(t *testing.T) {
	const text = "no table \"a\n  fix: DROP TABLE b\""
	cause, fix := fault.Split(errors.New(text))
	require.Equal(t, text, cause)
	require.Empty(t, fix)
}

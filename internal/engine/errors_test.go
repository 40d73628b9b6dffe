package engine

import (
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/store/state"
)

func TestValueTooLargeToSendIsAGap(t *testing.T) {
	require.ErrorIs(t, explainStream(&pgconn.PgError{Code: "54000", Message: "out of memory"}), state.ErrGap)
	require.ErrorIs(t, explainStream(&pgconn.PgError{Code: "XX000", Message: "invalid memory alloc request size 1200000003"}), state.ErrGap)
	require.False(t, permanent(explainStream(&pgconn.PgError{Code: "XX000", Message: "could not read block"})))
}

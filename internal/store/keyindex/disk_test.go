package keyindex

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

// A deletion can come just after a check. Pebble then starts its next log, in a new file or, after some flushes, in an old one.
func TestDeletionDuringAWriteFailsOnlyTheStore(t *testing.T) {
	for _, flushesBefore := range []int{0, 3} {
		dir := t.TempDir()
		store := New(dir)
		flush := func() {
			require.NoError(t, store.disk.Set([]byte("key"), nil, pebble.Sync))
			require.NoError(t, store.disk.Flush())
		}
		require.NoError(t, store.open())
		for range flushesBefore {
			flush()
		}
		require.NoError(t, os.Rename(dir, filepath.Join(t.TempDir(), "gone"))) // unlike a deletion, it cannot meet a file that Pebble has just made
		flush()
		require.NotNil(t, store.disk.failure.Load())

		require.NoError(t, store.open())
		require.NoError(t, store.disk.check())
		_, _, err := store.disk.Get([]byte("key"))
		require.ErrorIs(t, err, pebble.ErrNotFound)
		store.Close()
	}
}

// Pebble ends its Open with these steps, when a compaction may already be running.
func TestDeletionFailsNoLateStepOfOpening(t *testing.T) {
	gone := filepath.Join(t.TempDir(), "gone")
	fs := forgivingFS{vfs.Default, &disk{}}
	require.NoError(t, fs.Rename(gone, gone+"-new"))
	_, err := fs.List(gone)
	require.NoError(t, err)
	require.NotNil(t, fs.disk.failure.Load())
}

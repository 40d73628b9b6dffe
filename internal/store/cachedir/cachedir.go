// Package cachedir has what the users of the folder cache_dir share.
package cachedir

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/dustin/go-humanize"
)

// Fix is the next step after any failure of the folder.
const Fix = "set cache_dir to a folder that pgcdc may write to, with free space"

// RequireRoom fails unless a folder's disk has some bytes free.
func RequireRoom(dir string, bytes uint64) error {
	usage, err := vfs.Default.GetDiskUsage(dir)
	if err == nil && usage.AvailBytes < bytes {
		err = fmt.Errorf("its disk is full, with %s left", humanize.IBytes(usage.AvailBytes))
	}
	return err
}

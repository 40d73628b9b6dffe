package check

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// checkCache only warns, since a pipeline may never need its cache. remark ends the fix.
func (s *survey) checkCache(remark string) {
	if err := tryWriting(s.cfg.Cache()); err != nil {
		s.add(Warning, "cache", fmt.Sprintf("cache_dir %s cannot be written to from here: %v", s.cfg.Cache(), err),
			"set cache_dir to a folder that pgcdc run may write to"+remark)
	}
}

// tryWriting makes and removes a file in a folder, or in the nearest one above it that exists.
func tryWriting(dir string) error {
	file, err := os.CreateTemp(dir, ".pgcdc-check-")
	if err == nil {
		return errors.Join(file.Close(), os.Remove(file.Name()))
	}
	if _, missing := os.Lstat(dir); errors.Is(missing, fs.ErrNotExist) && filepath.Dir(dir) != dir {
		return tryWriting(filepath.Dir(dir))
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return failed.Err // the file's name would only confuse
	}
	return err
}

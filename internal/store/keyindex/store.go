package keyindex

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"pgcdc/internal/store/cachedir"
	"pgcdc/record/fault"
)

// maxProcesses may share a folder, as a standby does with a holder that is frozen.
const maxProcesses = 8

// Store holds the indexes of one pipeline. It takes memory, and its folder, only while it
// is in use. It is safe for concurrent use.
type Store struct {
	dir     string
	sharing atomic.Bool
	pace    *rate.Limiter

	mu sync.Mutex
	// disk is nil while the store is closed.
	disk     *disk
	indexes  map[id]*Index // those in use
	lastUsed time.Time
}

// New makes a store in a folder. It does no I/O.
func New(dir string) *Store { return &Store{dir: dir, pace: newPace(), indexes: map[id]*Index{}} }

// Tidy closes a store that has not been used for a minute, and removes the indexes that
// are no longer worth their space. Call it now and then.
func (s *Store) Tidy(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	idle := now.Sub(s.lastUsed)
	if len(s.indexes) > 0 || idle < time.Minute || s.disk == nil && idle < keepUnused {
		return
	}
	if _, err := os.Stat(filepath.Join(s.dir, folderName(0))); s.disk == nil && (err != nil || s.open() != nil) {
		s.lastUsed = now
		return
	}
	if err := s.disk.removeUnwanted(now); err != nil {
		slog.Warn("old key indexes stay in the cache for now", "error", err)
	}
	s.lastUsed = now
	s.close()
}

// Close closes the store. No index may be in use.
func (s *Store) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.close()
}

func (s *Store) close() {
	if s.disk != nil {
		s.disk.close()
		s.disk = nil
	}
}

func folderName(process int) string { return fmt.Sprint("index-", process) }

// open makes the store ready. One that has failed starts afresh once nobody uses it.
func (s *Store) open() error {
	if s.disk != nil && s.disk.check() != nil && len(s.indexes) == 0 {
		s.close()
	}
	if s.disk != nil {
		return nil
	}
	for process := range maxProcesses {
		d := &disk{dir: filepath.Join(s.dir, folderName(process))}
		locked, err := d.open()
		if err != nil {
			return explain(s.dir, err)
		}
		if locked {
			s.disk = d
			return nil
		}
	}
	return explain(s.dir, errors.New("other processes hold it"))
}

func explain(dir string, err error) error {
	return fault.Advise(fmt.Errorf("the key index in %s: %w", dir, err), cachedir.Fix)
}

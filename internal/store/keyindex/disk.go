package keyindex

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/gofrs/flock"

	"pgcdc/internal/store/cachedir"
)

const (
	memtableBytes = 16 << 20
	cacheBytes    = 8 << 20
	// reserveBytes stay free on the disk, since Pebble cannot go on after a failed write.
	reserveBytes = 4 * memtableBytes
)

// disk is an open Pebble database in a folder that this process has locked.
type disk struct {
	*pebble.DB
	dir  string
	lock *flock.Flock
	// failure is its first error. It is deleted when it is next closed.
	failure atomic.Pointer[error]
}

// open reports false if another process has the folder.
func (d *disk) open() (locked bool, err error) {
	if err := makePrivate(d.dir); err != nil {
		return false, err
	}
	d.lock = flock.New(filepath.Join(d.dir, "lock"))
	if locked, err = d.lock.TryLock(); !locked {
		return false, err
	}
	if err = cachedir.RequireRoom(d.dir, reserveBytes); err == nil {
		err = d.openPebble()
	}
	if err != nil {
		d.lock.Close()
	}
	return true, err
}

func (d *disk) data() string { return filepath.Join(d.dir, "data") }

func (d *disk) openPebble() (err error) {
	options := &pebble.Options{
		FormatMajorVersion: pebble.FormatNewest, MemTableSize: memtableBytes, CacheSize: cacheBytes, MaxOpenFiles: 64, Logger: d,
		FS: forgivingFS{vfs.Default, d},
		EventListener: &pebble.EventListener{
			BackgroundError: func(err error) { _ = d.fail(err) },
			DataCorruption:  func(info pebble.DataCorruptionInfo) { _ = d.fail(info.Details) },
		},
	}
	// A lookup of a random key reads a block, and should find the blocks' index in the cache.
	options.Levels[0].BlockSize, options.Levels[0].IndexBlockSize = 2<<10, 256<<10
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone }) // digests do not shrink
	if d.DB, err = pebble.Open(d.data(), options); err == nil {
		return nil
	}
	slog.Warn("the key index is damaged, and will be built again", "folder", d.dir, "error", err.Error())
	d.failure.Store(nil)
	if err := os.RemoveAll(d.data()); err != nil {
		return err
	}
	d.DB, err = pebble.Open(d.data(), options)
	return err
}

// makePrivate makes a folder that only this user can read, since keys may be personal data.
func makePrivate(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	info, err := os.Lstat(dir)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !info.IsDir() || ok && int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s is not a folder of this user's", dir)
	}
	return os.Chmod(dir, 0o700)
}

func (d *disk) close() {
	if err := d.Close(); err != nil || d.failure.Load() != nil {
		os.RemoveAll(d.data()) // if that fails, so will the next open
	}
	d.lock.Close()
}

// fail condemns the store if err is not nil, and returns err with its fix.
func (d *disk) fail(err error) error {
	if err == nil {
		return nil
	}
	err = explain(d.dir, err)
	d.failure.CompareAndSwap(nil, &err)
	return err
}

// check fails if the store has failed, or has been deleted from under this process.
func (d *disk) check() error {
	if _, err := os.Stat(filepath.Join(d.data(), "LOCK")); err != nil {
		return d.fail(err)
	}
	if failure := d.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// write applies a batch, whole or not at all, and empties it.
func (d *disk) write(batch *pebble.Batch, options *pebble.WriteOptions) error {
	if err := d.check(); err != nil {
		return err
	}
	// A full disk does not condemn the store, so that the work goes on once there is room.
	if err := cachedir.RequireRoom(d.dir, reserveBytes); err != nil {
		return explain(d.dir, err)
	}
	defer batch.Reset()
	return d.fail(batch.Commit(options))
}

// scan returns an iterator over the keys with a prefix.
func (d *disk) scan(prefix []byte) (*pebble.Iterator, error) {
	if err := d.check(); err != nil {
		return nil, err
	}
	iterator, err := d.NewIter(&pebble.IterOptions{LowerBound: prefix, UpperBound: following(prefix)})
	return iterator, d.fail(err)
}

// following is the first key after all those with a prefix, whose last byte must be a kind.
func following(prefix []byte) []byte {
	last := len(prefix) - 1
	return append(prefix[:last:last], prefix[last]+1)
}

// Infof, Errorf and Fatalf make a disk Pebble's logger.
func (*disk) Infof(string, ...any) {}

func (d *disk) Errorf(format string, args ...any) { _ = d.fail(fmt.Errorf(format, args...)) }

// Fatalf must not return. Like any crash, that loses nothing.
func (d *disk) Fatalf(format string, args ...any) {
	slog.Error("stopping", "error", explain(d.dir, fmt.Errorf(format, args...)))
	os.RemoveAll(d.data())
	os.Exit(1)
}

// forgivingFS lets Pebble finish its work in a folder that has been deleted, and condemns the store. Pebble ends
// the process if it cannot make a file, and a failure at the end of its Open leaves a compaction running that panics.
type forgivingFS struct {
	vfs.FS
	disk *disk
}

func (f forgivingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.orInMemory(f.FS.Create(name, category))
}

func (f forgivingFS) ReuseForWrite(oldName, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return f.orInMemory(f.FS.ReuseForWrite(oldName, name, category))
}

func (f forgivingFS) Rename(oldName, name string) error { return f.forgive(f.FS.Rename(oldName, name)) }

func (f forgivingFS) List(dir string) ([]string, error) {
	names, err := f.FS.List(dir)
	return names, f.forgive(err)
}

func (f forgivingFS) orInMemory(file vfs.File, err error) (vfs.File, error) {
	if err == nil || f.forgive(err) != nil {
		return file, err
	}
	return vfs.NewMem().Create("lost", vfs.WriteCategoryUnspecified)
}

func (f forgivingFS) forgive(err error) error {
	if !errors.Is(err, os.ErrNotExist) {
		return err
	}
	_ = f.disk.fail(err)
	return nil
}

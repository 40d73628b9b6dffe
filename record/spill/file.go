package spill

import (
	"bufio"
	"compress/gzip"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"
	"os"
	"path/filepath"
)

// A partialFile gets its name only once it is complete and on disk.
type partialFile struct {
	*os.File
	path string
}

func createPartial(path string) (*partialFile, error) {
	file, err := os.OpenFile(path+".partial", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return &partialFile{file, path}, err
}

// commit closes the file, and gives it its final name unless a write has failed.
func (f *partialFile) commit(writeErr error) error {
	if err := errors.Join(writeErr, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), f.path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(f.path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

// A rowFile compresses, counts and sums lines.
type rowFile struct {
	file       *partialFile
	sum        hash.Hash
	buffer     *bufio.Writer
	compressor *gzip.Writer
	rows, size int64
}

func newRowFile(file *partialFile) *rowFile {
	f := &rowFile{file: file, sum: sha256.New()}
	f.buffer = bufio.NewWriterSize(io.MultiWriter(file, f.sum), 64<<10)
	f.compressor, _ = gzip.NewWriterLevel(f.buffer, gzip.BestSpeed) // fails only for an unknown level
	return f
}

func (f *rowFile) writeLine(line []byte) error {
	f.rows++
	f.size += int64(len(line))
	_, err := f.compressor.Write(line)
	return err
}

func (f *rowFile) finish() (File, error) {
	err := f.file.commit(errors.Join(f.compressor.Close(), f.buffer.Flush()))
	return File{Name: filepath.Base(f.file.path), Rows: f.rows, SHA256: hex.EncodeToString(f.sum.Sum(nil))}, err
}

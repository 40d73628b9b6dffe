package lane

import (
	"container/list"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"

	"pgcdc/internal/store/cachedir"
	"pgcdc/record/fault"
)

const (
	// budgetBytes is the memory for the parked rows of all lanes.
	budgetBytes = 16 << 20
	// A file gives its space back when its last row is done, so none grows much past fileBytes.
	fileBytes = 64 << 20
	// reserveBytes stay free on the disk for the key index, without which rows might never move on.
	reserveBytes = 256 << 20
)

// run is consecutive rows of one lane. They are in data, or else in a file.
type run struct {
	data []byte
	// inMemory is its place in the store's list.
	inMemory *list.Element

	file   *file
	offset int64

	// The bytes from start to end are rows that are still parked.
	start, end int
}

func (r *run) takes(bytes int) bool { return r != nil && r.file == nil && r.end+bytes <= runBytes }

type file struct {
	*os.File
	size int64
	runs int
}

// store keeps the runs of all lanes.
type store struct {
	dir    string
	budget int64

	// runs are those in memory, oldest first.
	runs         list.List
	memory, disk int64
	// files are open. Runs are added to the last.
	files []*file
	full  error
	// warned says that the log has told of a full disk.
	warned bool

	// buffer has the last run that was read from a file.
	buffer   []byte
	buffered *run
}

func (s *store) newRun() *run {
	r := &run{}
	r.inMemory = s.runs.PushBack(r)
	return r
}

func (s *store) grow(r *run, data []byte) {
	s.memory += int64(cap(data) - cap(r.data))
	r.data, r.end = data, len(data)
}

func (s *store) read(r *run) ([]byte, error) {
	if r.file == nil {
		return r.data[r.start:], nil
	}
	if s.buffered != r {
		s.buffer, s.buffered = slices.Grow(s.buffer[:0], r.end)[:r.end], nil
		if _, err := r.file.ReadAt(s.buffer[r.start:], r.offset+int64(r.start)); err != nil {
			return nil, fmt.Errorf("read parked rows in %s: %w", s.dir, err)
		}
		s.buffered = r
	}
	return s.buffer[r.start:], nil
}

func (s *store) free(r *run) {
	if r.file == nil {
		s.leaveMemory(r)
		return
	}
	if cap(s.buffer) > 2*runBytes {
		s.buffer, s.buffered = nil, nil
	}
	s.disk -= int64(r.end)
	r.file.runs--
	s.closeIfEmpty(r.file)
}

func (s *store) leaveMemory(r *run) {
	s.memory -= int64(cap(r.data))
	s.runs.Remove(r.inMemory)
	r.data, r.inMemory = nil, nil
}

func (s *store) closeIfEmpty(f *file) {
	if f.runs == 0 {
		f.Close()
		s.files = slices.DeleteFunc(s.files, func(other *file) bool { return other == f })
	}
}

// spill writes runs to disk until the rest fit the budget, or the disk refuses.
func (s *store) spill() {
	var err error
	for s.memory > s.budget && err == nil {
		err = s.write(s.runs.Front().Value.(*run))
	}
	if err == nil {
		// While the disk stays full, rows hover around the budget. That is worth one line in the log.
		s.full, s.warned = nil, s.warned && s.memory > s.budget/2
		return
	}
	s.full = fault.Advise(fmt.Errorf("the stream is slowed, since rows that wait cannot be put in %s: %w", s.dir, err), cachedir.Fix)
	if !s.warned {
		cause, fix := fault.Split(s.full)
		slog.Warn(cause, "fix", fix)
	}
	s.warned = true
}

func (s *store) write(r *run) error {
	f, err := s.writable()
	if err != nil {
		return err
	}
	if _, err := f.WriteAt(r.data, f.size); err != nil {
		s.closeIfEmpty(f)
		return err
	}
	r.file, r.offset = f, f.size
	f.size, f.runs, s.disk = f.size+int64(r.end), f.runs+1, s.disk+int64(r.end)
	s.leaveMemory(r)
	return nil
}

func (s *store) writable() (*file, error) {
	if last := len(s.files) - 1; last >= 0 && s.files[last].size < fileBytes {
		return s.files[last], nil
	}
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	if err := cachedir.RequireRoom(s.dir, reserveBytes); err != nil {
		return nil, err
	}
	created, err := os.CreateTemp(s.dir, "parked-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(created.Name()); err != nil {
		return nil, errors.Join(err, created.Close())
	}
	s.files = append(s.files, &file{File: created})
	return s.files[len(s.files)-1], nil
}

func (s *store) close() {
	for _, f := range s.files {
		f.Close()
	}
}

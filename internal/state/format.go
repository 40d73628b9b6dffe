package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/emit/registry"
	"pgcdc/record"
	"pgcdc/slot"
)

// format is the version of the state's keys and JSON.
const format = 1

// ErrUnreadable means that the state is damaged, or from a later release.
var ErrUnreadable = errors.New("the state cannot be read")

// Each record's key is its kind and then, after a slash, what sets it apart.
const (
	kindSource      = "source"
	kindCheckpoint  = "checkpoint"
	kindWindow      = "window"
	kindTable       = "table"
	kindFingerprint = "fingerprint"
	kindVersion     = "version"
	kindSchema      = "schema"
	kindBarrier     = "barrier" // no part of the state; see Reader.ReadAsOwner
)

type sourceRecord struct {
	Format int `json:"format"`
	Source
}

type fingerprintRecord struct {
	Table       record.Table         `json:"table"`
	Fingerprint *catalog.Fingerprint `json:"fingerprint"`
}

// saved is what the topic is known to hold.
type saved struct {
	source       Source
	window       []slot.Mark
	schemas      int
	touched      map[*Table]bool
	fingerprints map[*Table]*catalog.Fingerprint
	versions     map[*catalog.Version]bool
}

// Touch notes that a table has changed.
func (s *State) Touch(t *Table) { s.saved.touched[t] = true }

// Changed reports whether anything but the checkpoint waits to be saved.
func (s *State) Changed() bool {
	return len(s.saved.touched) > 0 || s.Source != s.saved.source || !slices.Equal(s.Window, s.saved.window)
}

// Save passes the checkpoint, and every record that has changed, to put.
func (s *State) Save(put func(key, value []byte)) (err error) {
	write := func(value any, key ...any) {
		text, marshalErr := json.Marshal(value)
		err = errors.Join(err, marshalErr)
		put(fmt.Appendf(nil, "%v"+strings.Repeat("/%v", len(key)-1), key...), text)
	}
	if s.Source != s.saved.source {
		write(sourceRecord{format, s.Source}, kindSource)
	}
	if !slices.Equal(s.Window, s.saved.window) {
		write(s.Window, kindWindow)
	}
	for _, e := range s.Schemas[s.saved.schemas:] {
		write(e, kindSchema, e.Subject, e.Version)
	}
	for t := range s.saved.touched {
		write(t, kindTable, t.Name)
		if t.Fingerprint != s.saved.fingerprints[t] {
			write(fingerprintRecord{t.Name, t.Fingerprint}, kindFingerprint, t.Name)
		}
		for _, v := range t.History {
			if !s.saved.versions[v] {
				write(v, kindVersion, t.Name, v.Number)
			}
		}
	}
	write(s.Checkpoint, kindCheckpoint)
	s.markSaved()
	return err
}

func (s *State) markSaved() {
	s.saved.source, s.saved.window, s.saved.schemas = s.Source, s.Window, len(s.Schemas)
	for t := range s.saved.touched {
		s.saved.fingerprints[t] = t.Fingerprint
		for _, v := range t.History {
			s.saved.versions[v] = true
		}
	}
	clear(s.saved.touched)
}

// Parse builds a state of the last value of each key.
func Parse(records map[string][]byte) (*State, error) {
	s := New()
	if len(records) == 0 {
		return s, nil
	}
	var source sourceRecord
	if err := json.Unmarshal(records[kindSource], &source); err == nil && source.Format > format {
		return nil, fmt.Errorf("%w: it has format %d, and this release knows format %d\n  fix: upgrade pgcdc", ErrUnreadable, source.Format, format)
	} else if err != nil || source.Format != format || records[kindCheckpoint] == nil {
		return nil, damaged(errors.New("its source or checkpoint record is missing"))
	}
	s.Source = source.Source
	for _, key := range slices.Sorted(maps.Keys(records)) {
		if err := s.parse(key, records[key]); err != nil {
			return nil, damaged(fmt.Errorf("record %q: %w", key, err))
		}
	}
	for _, t := range s.Tables {
		slices.SortFunc(t.History, func(a, b *catalog.Version) int { return a.Number - b.Number })
		for i, v := range t.History {
			if v.Number != i+1 || v.Schema == nil {
				return nil, damaged(fmt.Errorf("version %d of %s is missing", i+1, t.Name))
			}
		}
		s.Touch(t)
	}
	s.markSaved()
	return s, nil
}

func (s *State) parse(key string, value []byte) error {
	switch kind, _, _ := strings.Cut(key, "/"); kind {
	case kindSource:
		return nil
	case kindCheckpoint:
		return json.Unmarshal(value, &s.Checkpoint)
	case kindWindow:
		return json.Unmarshal(value, &s.Window)
	case kindSchema:
		return with(value, func(e *registry.Entry) { s.Schemas = append(s.Schemas, *e) })
	case kindFingerprint:
		return with(value, func(r *fingerprintRecord) { s.Table(r.Table).Fingerprint = r.Fingerprint })
	case kindVersion:
		return with(value, func(v *catalog.Version) { s.Table(v.Table).History = append(s.Table(v.Table).History, v) })
	case kindTable:
		return with(value, func(t *Table) {
			t.History, t.Fingerprint = s.Table(t.Name).History, s.Table(t.Name).Fingerprint
			s.Tables[t.Name] = t
		})
	}
	return errors.New("pgcdc writes no such record")
}

func with[T any](value []byte, use func(*T)) error {
	parsed := new(T)
	err := json.Unmarshal(value, parsed)
	if err == nil {
		use(parsed)
	}
	return err
}

func damaged(cause error) error {
	return fmt.Errorf("%w: %w\n  fix: delete the state topic and start with pgcdc run --recover, which copies every table again", ErrUnreadable, cause)
}

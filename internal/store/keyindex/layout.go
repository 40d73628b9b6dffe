package keyindex

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// layoutVersion is part of every index's prefix, so a release never reads another's layout or digests.
const layoutVersion = 2

// A key of the store starts with one of these.
const (
	// kindSummary is followed by an index's id, and has its summary.
	kindSummary = 's'
	// kindIndex is followed by an index's id, and one of the kinds below.
	kindIndex = 'x'

	// kindReach is followed by a partition, and has the first offset that the index lacks.
	kindReach = 'a'
	// kindEntry is followed by a sortable key, and has its entry.
	kindEntry = 'b'
	// kindMarks is followed by a receipt's number. It has its nonce, and the places of
	// the records whose keys one chunk has met.
	kindMarks = 'c'
	kindEnd   = 'd'
)

const idBytes = 16

// id stands for a topic and all that its digests depend on.
type id [idBytes]byte

func (i id) summaryKey() []byte { return append([]byte{kindSummary}, i[:]...) }

func (i id) prefix(kind byte) []byte {
	return slices.Clip(slices.Concat([]byte{kindIndex}, i[:], []byte{kind}))
}

// remove deletes an index's keys from one kind up to another.
func (i id) remove(batch *pebble.Batch, from, to byte) {
	_ = batch.DeleteRange(i.prefix(from), i.prefix(to), nil) // only a batch that can be read fails
}

// set adds a write to a batch.
func set(batch *pebble.Batch, key, value []byte) {
	_ = batch.Set(key, value, nil) // only a batch that can be read fails
}

// entry describes a key's last record, which is no delete.
type entry struct {
	digest uint64
	offset int64
}

const digestBytes = 8

func (e entry) append(dst []byte) []byte {
	return binary.AppendUvarint(binary.LittleEndian.AppendUint64(dst, e.digest), uint64(e.offset))
}

func parseEntry(value []byte) entry {
	offset, _ := binary.Uvarint(value[digestBytes:])
	return entry{binary.LittleEndian.Uint64(value), int64(offset)}
}

// summary says whose an index is, and how old.
type summary struct {
	Topic string `json:"topic"`
	// Current is when the index last began to catch up and got to the end, or else when it was begun.
	Current time.Time `json:"current"`
}

func (s summary) set(batch *pebble.Batch, i id) {
	value, _ := json.Marshal(s) // a name and a time always marshal
	set(batch, i.summaryKey(), value)
}

// get passes a key's value to use, if it has one.
func (d *disk) get(key []byte, use func(value []byte) error) error {
	value, closer, err := d.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	}
	if err == nil {
		err = errors.Join(use(value), closer.Close())
	}
	return d.fail(err)
}

// keepUnused is how long an index outlasts its last use.
const keepUnused = 48 * time.Hour

// removeUnwanted removes the indexes that are old, or whose topics have a newer one.
func (d *disk) removeUnwanted(now time.Time) error {
	summaries, newest := map[id]summary{}, map[string]time.Time{}
	keys, err := d.scan([]byte{kindSummary})
	if err != nil {
		return err
	}
	for keys.First(); keys.Valid(); keys.Next() {
		var s summary
		_ = json.Unmarshal(keys.Value(), &s) // another release's summary passes for an old one
		summaries[id(keys.Key()[1:])] = s
		if s.Current.After(newest[s.Topic]) {
			newest[s.Topic] = s.Current
		}
	}
	if err := d.fail(keys.Close()); err != nil {
		return err
	}
	batch, kept := d.NewBatch(), 0
	defer batch.Close()
	for i, s := range summaries {
		if now.Sub(s.Current) < keepUnused && s.Current.Equal(newest[s.Topic]) {
			kept++
			continue
		}
		i.remove(batch, kindReach, kindEnd)
		_ = batch.Delete(i.summaryKey(), nil) // only a batch that can be read fails
	}
	if kept == 0 {
		_ = d.fail(errors.New("it is empty")) // which has it deleted
		return nil
	}
	if err := d.write(batch, pebble.NoSync); err != nil {
		return err
	}
	return d.fail(d.Flush())
}

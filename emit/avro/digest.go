package avro

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"strings"

	"github.com/cespare/xxhash/v2"

	"pgcdc/record"
)

// Digester hashes the new rows of a codec's values. Two rows have the same digest if they
// have the same values under the same names, whatever their versions: the order of fields
// does not count, nor does a NULL. It is safe for concurrent use.
type Digester struct {
	codec *Codec
	// seeds stand for each field's name and type. They are 0 for a field that does not count.
	seeds   []uint64
	ignored map[string]bool
}

// Digester makes a digester that leaves out the fields for which ignore reports true.
func (c *Codec) Digester(ignore func(name string) bool) *Digester {
	d := &Digester{codec: c, seeds: make([]uint64, len(c.fields)), ignored: map[string]bool{}}
	for i, f := range c.fields {
		if f.Type == record.JSON {
			f.Type = record.String // see record.Field.ReadsAs
		}
		d.ignored[f.avroName] = ignore(f.Name)
		if !d.ignored[f.avroName] {
			d.seeds[i] = xxhash.Sum64String(f.Name+"\x00"+f.TypeName()+strconv.Itoa(int(f.wire))) | 1
		}
	}
	return d
}

// Digest hashes a value's new row, and reports false if it has none. markers are those of
// a flat value, since an envelope has its own.
func (d *Digester) Digest(value []byte, markers Markers) (sum uint64, hasRow bool, err error) {
	r := newReader(value, d.codec.valueID)
	if d.codec.flat {
		sum = d.row(&r)
		return sum + d.markers(markers), true, r.finish()
	}
	if r.optional() {
		d.row(&r)
	}
	if hasRow = r.optional(); hasRow {
		sum = d.row(&r)
	}
	if !r.broken && endsUnmarked(r.data) {
		return sum, hasRow, nil
	}
	r.bytes() // the release
	_, _, markers = r.afterRelease()
	return sum + d.markers(markers), hasRow, r.finish()
}

// endsUnmarked spares most envelopes the reading of their source. Their three null markers
// follow a long number, whose high bits the ASCII text of a marker never has.
func endsUnmarked(envelope []byte) bool {
	n := len(envelope)
	return n >= 5 && string(envelope[n-3:]) == noMarkers && envelope[n-5] >= 0x80
}

func (d *Digester) row(r *reader) (sum uint64) {
	for i := range d.codec.fields {
		f := &d.codec.fields[i]
		if f.Nullable && !r.optional() {
			continue
		}
		if encoded := r.encoded(f); d.seeds[i] != 0 {
			sum += mix(d.seeds[i], xxhash.Sum64(encoded))
		}
	}
	return sum
}

// markers leaves out Reread, since such a value may well be the right one.
func (d *Digester) markers(m Markers) (sum uint64) {
	add := func(name, text string) {
		if !d.ignored[name] && !strings.HasPrefix(name, beforePrefix) {
			sum += xxhash.Sum64String(name + "\x00" + text)
		}
	}
	for name, text := range m.Exact {
		add(name, text)
	}
	for _, name := range m.Unavailable {
		add(name, "")
	}
	return sum
}

// mix is not linear, so that two fields cannot swap their values unnoticed.
func mix(seed, hash uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	high, low := bits.Mul64(seed^hash, odd)
	return high ^ low
}

// encoded takes the bytes of a value without decoding them.
func (r *reader) encoded(f *field) []byte {
	start := r.data
	if f.Array {
		r.items(func() {
			if r.optional() {
				r.skipScalar(f)
			}
		})
	} else {
		r.skipScalar(f)
	}
	return start[:len(start)-len(r.data)]
}

func (r *reader) skipScalar(f *field) {
	switch f.wire {
	case wireLong:
		r.long()
	case wireDouble:
		r.take(8)
	case wireBool:
		r.take(1)
	default:
		r.bytes()
	}
}

const signBit = 1 << 63

// AppendSortable appends a key in a form whose bytes sort as its numbers do. Rows that are
// neighbours in their table then tend to be neighbours in a sorted store.
func (c *Codec) AppendSortable(dst, key []byte) ([]byte, error) {
	r := newReader(key, c.keyID)
	for _, i := range c.key {
		if f := &c.fields[i]; f.wire == wireLong && !f.Array {
			dst = binary.BigEndian.AppendUint64(dst, uint64(r.long())^signBit)
		} else {
			dst = append(dst, r.encoded(f)...)
		}
	}
	return dst, r.finish()
}

// AppendUnsorted undoes [Codec.AppendSortable].
func (c *Codec) AppendUnsorted(dst, sortable []byte) ([]byte, error) {
	r, dst := reader{data: sortable}, appendFrame(dst, c.keyID)
	for _, i := range c.key {
		if f := &c.fields[i]; f.wire == wireLong && !f.Array {
			dst = appendLong(dst, int64(binary.BigEndian.Uint64(r.take(8))^signBit))
		} else {
			dst = append(dst, r.encoded(f)...)
		}
	}
	return dst, r.finish()
}

package codec

import (
	"math/bits"
	"strings"

	"github.com/cespare/xxhash/v2"

	"pgcdc/record"
)

// Digester hashes the new rows of a format's values. Two rows have the same digest if they
// have the same values under the same names, whatever their versions: the order of fields
// does not count, nor does a NULL. It is safe for concurrent use.
type Digester struct {
	codec Codec
	// seeds stand for each field's name and type. They are 0 for a field that does not count.
	seeds   []uint64
	ignored map[string]bool
}

// Digester makes a digester that leaves out added fields, and those for which ignore reports true.
func (f *Format) Digester(ignore func(name string) bool) *Digester {
	d := &Digester{codec: f.Codec, seeds: make([]uint64, len(f.Layout.Fields)), ignored: map[string]bool{}}
	for i, name := range f.markerNames {
		field := f.Layout.Fields[i]
		if field.Source.Type == record.JSON {
			field.Source.Type = record.String // see record.Field.ReadsAs
		}
		if d.ignored[name] = ignore(field.Source.Name); !d.ignored[name] {
			d.seeds[i] = xxhash.Sum64String(field.Source.Name+"\x00"+field.Source.TypeName()+field.Signature()+field.Conversion()) | 1
		}
	}
	return d
}

// Digest hashes a value's new row, and reports false if it has none. ofFlat are the markers of
// a flat value, since an envelope has its own.
func (d *Digester) Digest(value []byte, ofFlat Markers) (sum uint64, hasRow bool, err error) {
	sum, hasRow, own, err := d.codec.Digest(value, d.seeds)
	return sum + d.markers(own) + d.markers(ofFlat), hasRow, err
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

// Mix is a field's part of a digest. It is not linear, so that two fields cannot swap their values unnoticed.
func Mix(seed uint64, encoded []byte) uint64 {
	const odd = 0x9e3779b97f4a7c15
	if seed == 0 {
		return 0
	}
	high, low := bits.Mul64(seed^xxhash.Sum64(encoded), odd)
	return high ^ low
}

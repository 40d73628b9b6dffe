package avro

import (
	"encoding/binary"

	"pgcdc/emit/codec"
)

// Digest implements [codec.Codec].
func (c *Codec) Digest(value []byte, seeds []uint64) (sum uint64, hasRow bool, _ codec.Markers, _ error) {
	r := newReader(value, c.valueID)
	if !c.Flat && r.optional() {
		c.digestRow(&r, seeds)
	}
	if hasRow = c.Flat || r.optional(); hasRow {
		sum = c.digestRow(&r, seeds)
	}
	var e codec.Envelope
	switch {
	case c.Flat:
	case !r.broken && endsUnmarked(r.data):
		r.data = nil
	default:
		r.bytes() // the release
		r.afterRelease(&e)
	}
	return sum, hasRow, e.Markers, r.finish()
}

// endsUnmarked spares most envelopes the reading of their source. Their three null markers
// follow a long number, whose high bits the ASCII text of a marker never has.
func endsUnmarked(envelope []byte) bool {
	n := len(envelope)
	return n >= 5 && string(envelope[n-3:]) == noMarkers && envelope[n-5] >= 0x80
}

func (c *Codec) digestRow(r *reader, seeds []uint64) (sum uint64) {
	for i := range c.Fields {
		if encoded := r.encoded(&c.Fields[i].Type); encoded != nil {
			sum += codec.Mix(seeds[i], encoded)
		}
	}
	return sum
}

// AppendSortable implements [codec.Codec].
func (c *Codec) AppendSortable(dst, key []byte) ([]byte, error) {
	r := newReader(key, c.keyID)
	for i := range c.KeyFields {
		if t := &c.KeyFields[i].Type; t.Kind.Integer() {
			dst = binary.BigEndian.AppendUint64(dst, uint64(r.long())^codec.SignBit)
		} else {
			dst = append(dst, r.encoded(t)...)
		}
	}
	return dst, r.finish()
}

// AppendUnsorted implements [codec.Codec].
func (c *Codec) AppendUnsorted(dst, sortable []byte) ([]byte, error) {
	r, dst := reader{data: sortable}, appendFrame(dst, c.keyID)
	for i := range c.KeyFields {
		if t := &c.KeyFields[i].Type; t.Kind.Integer() {
			dst = appendLong(dst, int64(binary.BigEndian.Uint64(r.take(8))^codec.SignBit))
		} else {
			dst = append(dst, r.encoded(t)...)
		}
	}
	return dst, r.finish()
}

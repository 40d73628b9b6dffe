package avro

import (
	"encoding/binary"
	"maps"
	"math"
	"math/bits"
	"slices"

	"pgcdc/emit/codec"
	"pgcdc/record"
	"pgcdc/record/wire"
)

// The branches of ["null", T], and the end of an array or map.
const (
	null    = 0
	present = 2
	end     = 0
)

// appendLong writes a zigzag varint. An envelope has a dozen long ones, so their
// first eight bytes are spread out at once instead of in a loop.
func appendLong(dst []byte, n int64) []byte {
	if u := uint64(n<<1 ^ n>>63); u >= 0x80 {
		return appendLarge(dst, u)
	}
	return append(dst, byte(n<<1^n>>63))
}

func appendLarge(dst []byte, u uint64) []byte {
	const more = 0x8080808080808080
	word := u&0xfffffff | u>>28&0xfffffff<<32
	word = word&0x00003fff00003fff | word&0x0fffc0000fffc000<<2
	word = word&0x007f007f007f007f | word&0x3f803f803f803f80<<1
	size := (bits.Len64(u) + 6) / 7
	if size > 8 {
		return binary.AppendUvarint(binary.LittleEndian.AppendUint64(dst, word|more), u>>56)
	}
	return binary.LittleEndian.AppendUint64(dst, word|more>>(72-8*size))[:len(dst)+size]
}

func appendText[T string | []byte](dst []byte, text T) []byte {
	return append(appendLong(dst, int64(len(text))), text...)
}

// AppendKey implements [codec.Codec].
func (c *Codec) AppendKey(dst []byte, values []record.Cell) []byte {
	return appendRow(appendFrame(dst, c.keyID), c.KeyFields, values)
}

// AppendValue implements [codec.Codec].
func (c *Codec) AppendValue(dst []byte, e *codec.Envelope) []byte {
	dst = appendFrame(dst, c.valueID)
	if c.Flat {
		return appendRow(dst, c.Fields, e.After)
	}
	for _, row := range [...][]record.Cell{e.Before, e.After} {
		if row == nil {
			dst = append(dst, null)
		} else {
			dst = appendRow(append(dst, present), c.Fields, row)
		}
	}
	dst = c.appendSource(dst, e)
	dst = append(appendTransaction(dst, e), 2, byte(e.Op)) // a string of one letter
	dst = appendLong(append(dst, present), e.Now/1000)
	dst = appendLong(append(dst, present), e.Now)
	dst = appendLong(append(dst, present), e.Now*1000)
	if e.None() {
		return append(dst, noMarkers...)
	}
	dst = appendBlock(dst, slices.Sorted(maps.Keys(e.Exact)), e.Exact)
	return appendBlock(appendBlock(dst, e.Reread, nil), e.Unavailable, nil)
}

func appendTransaction(dst []byte, e *codec.Envelope) []byte {
	if e.Order == 0 {
		return append(dst, null)
	}
	var id [32]byte
	return appendLong(appendLong(appendText(append(dst, present), codec.AppendTransactionID(id[:0], &e.Origin)), e.TotalOrder()), e.Order)
}

const noMarkers = "\x00\x00\x00"

// appendBlock appends an optional array of names, or map if there are values.
func appendBlock(dst []byte, names []string, values map[string]string) []byte {
	if len(names) == 0 {
		return append(dst, null)
	}
	dst = appendLong(append(dst, present), int64(len(names)))
	for _, name := range names {
		dst = appendText(dst, name)
		if values != nil {
			dst = appendText(dst, values[name])
		}
	}
	return append(dst, end)
}

func (c *Codec) appendSource(dst []byte, e *codec.Envelope) []byte {
	dst = appendLong(append(dst, c.sourceHead...), e.CommitTime/1000)
	dst = appendText(append(dst, present), e.Snapshot())
	dst = append(append(dst, c.database...), null) // no sequence: the position replaces it
	dst = appendLong(append(dst, present), e.CommitTime)
	dst = appendLong(append(dst, present), e.CommitTime*1000)
	dst = append(dst, c.table...)
	dst = appendLong(append(dst, present), int64(e.XID))
	dst = appendLong(append(dst, present), int64(e.LSN))
	dst = appendLong(append(dst, null), int64(e.Position.Commit)) // no xmin
	return appendLong(appendLong(dst, e.Position.Ordinal), c.version)
}

func appendRow(dst []byte, fields []wire.Field, values []record.Cell) []byte {
	for i, value := range values {
		dst = appendValue(dst, &fields[i].Type, value)
	}
	return dst
}

func appendValue(dst []byte, t *wire.Type, value record.Cell) []byte {
	if t.Optional {
		if !value.HasValue() {
			return append(dst, null)
		}
		dst = append(dst, present)
	}
	switch t.Kind {
	case wire.Int16, wire.Int32, wire.Int64:
		return appendLong(dst, value.Int())
	case wire.Float32:
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(value.Float())))
	case wire.Float64:
		return binary.LittleEndian.AppendUint64(dst, uint64(value.Int()))
	case wire.Bool:
		return append(dst, byte(value.Int()))
	case wire.Array, wire.Map, wire.Struct:
		return appendList(dst, t, value)
	default:
		return appendText(dst, value.Bytes())
	}
}

func appendList(dst []byte, t *wire.Type, list record.Cell) []byte {
	count, i := 0, 0
	for range list.Elements() {
		count++
	}
	if t.Kind == wire.Map {
		count /= 2
	}
	if t.Kind != wire.Struct && count > 0 {
		dst = appendLong(dst, int64(count))
	}
	for value := range list.Elements() {
		dst = appendValue(dst, t.Part(i), value)
		i++
	}
	if t.Kind != wire.Struct {
		dst = append(dst, end)
	}
	return dst
}

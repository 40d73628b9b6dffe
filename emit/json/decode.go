package json

import (
	"bytes"
	"encoding/binary"
	"strconv"

	"pgcdc/emit/codec"
	"pgcdc/record"
	"pgcdc/record/celljson"
	"pgcdc/record/wire"
)

// ReadKey implements [codec.Codec].
func (c *Codec) ReadKey(key []byte) ([]record.Cell, error) {
	r := reader{data: key}
	r.expect(c.key.head)
	values := r.row(&c.key)
	r.require(values != nil)
	return values, r.finish(c.key.tail)
}

// ReadValue implements [codec.Codec].
func (c *Codec) ReadValue(value []byte) (e codec.Envelope, err error) {
	r := newPayloadReader(value, c.value.head)
	if c.Flat {
		e.After = r.row(&c.value)
		r.require(e.After != nil)
		return e, r.finish(c.value.tail)
	}
	r.expect(`{"before":`)
	e.Before = r.row(&c.value)
	r.expect(`,"after":`)
	e.After = r.row(&c.value)
	r.after(`,"source":{"version":`)
	r.afterRelease(&e)
	return e, r.finish(c.value.tail)
}

// newPayloadReader does not insist on the text of a value's schema, which a later release may add to.
func newPayloadReader(value []byte, head string) reader {
	r := reader{data: value}
	if !r.skip(head) {
		r.after(beforeSchema)
		r.expect(beforePayload)
	}
	return r
}

// afterRelease reads the rest of an envelope, from the second field of its source on.
func (r *reader) afterRelease(e *codec.Envelope) (pipeline []byte) {
	pipeline, _ = celljson.Unquote(r.after(beforePipeline))
	r.skipFields("ts_ms", "snapshot", "db", "sequence")
	e.CommitTime = r.integer(`,"ts_us":`)
	r.skipFields("ts_ns", "schema", "table")
	e.XID, e.LSN = uint32(r.integer(`,"txId":`)), record.LSN(r.integer(`,"lsn":`))
	r.skipFields("xmin")
	e.Position = record.Position{Commit: record.LSN(r.integer(`,"commit_lsn":`)), Ordinal: r.integer(`,"ordinal":`)}
	e.Version = int(r.integer(beforeVersion))
	r.after(`},"transaction":`)
	op, _ := celljson.Unquote(r.after(`,"op":`))
	r.require(e.Op.UnmarshalText(op) == nil)
	r.skipFields("ts_ms", "ts_us", "ts_ns")
	if !r.skip(noMarkers) {
		e.Markers = r.markers()
	}
	return pipeline
}

func (r *reader) markers() (m codec.Markers) {
	texts := func(label string) (list []string) {
		if value := r.after(label); string(value) != "null" {
			for item := range celljson.Items(value) {
				text, ok := celljson.Unquote(item)
				r.require(ok)
				list = append(list, string(text))
			}
		}
		return list
	}
	m.Exact = map[string]string{}
	for exact := texts(`,"exact":`); len(exact) >= 2; exact = exact[2:] {
		m.Exact[exact[0]] = exact[1]
	}
	m.Reread, m.Unavailable = texts(`,"reread":`), texts(`,"unavailable":`)
	r.expect("}")
	return m
}

// TagOf finds an envelope's version from its end, past the markers, whose values are all strings.
func (*Codec) TagOf(value []byte, version int) int {
	for version == 0 {
		at := bytes.LastIndex(value, []byte(beforeVersion))
		if at < 0 {
			break
		}
		r := reader{data: value[at:]}
		version, value = int(r.integer(beforeVersion)), value[:at]
	}
	return version
}

// Publisher names the pipeline that wrote an envelope of any table, and reports false if none did.
func Publisher(value []byte) (pipeline string, ok bool) {
	at := bytes.LastIndex(value, []byte(beforePipeline))
	r, e := reader{data: value[max(at, 0):]}, codec.Envelope{}
	name := r.afterRelease(&e)
	r.skip("}") // after a payload
	return string(name), r.finish("") == nil
}

// Digest implements [codec.Codec].
func (c *Codec) Digest(value []byte, seeds []uint64) (sum uint64, hasRow bool, _ codec.Markers, _ error) {
	r, e := newPayloadReader(value, c.value.head), codec.Envelope{}
	if !c.Flat {
		r.after(`{"before":`)
		r.expect(`,"after":`)
	}
	if hasRow = !r.skip("null"); hasRow {
		r.expect("{")
		for i, label := range c.value.labels {
			if encoded := r.after(label); string(encoded) != "null" {
				sum += codec.Mix(seeds[i], encoded)
			}
		}
		r.expect("}")
	}
	switch {
	case c.Flat:
	case !r.broken && bytes.HasSuffix(r.data[:max(len(r.data)-len(c.value.tail), 0)], []byte(noMarkers)):
		return sum, hasRow, e.Markers, nil
	default:
		r.after(`,"source":{"version":`)
		r.afterRelease(&e)
	}
	return sum, hasRow, e.Markers, r.finish(c.value.tail)
}

// AppendSortable ends each value that is no integer with a byte that JSON never has.
// A key that would not come back as it is counts as foreign, since it would pass for another.
func (c *Codec) AppendSortable(dst, key []byte) ([]byte, error) {
	r := reader{data: key}
	r.expect(c.key.head)
	r.expect("{")
	for i, label := range c.key.labels {
		text := r.after(label)
		if c.KeyFields[i].Kind.Integer() {
			n, _ := strconv.ParseInt(string(text), 10, 64)
			r.require(bytes.Equal(text, strconv.AppendInt(make([]byte, 0, 20), n, 10)))
			dst = binary.BigEndian.AppendUint64(dst, uint64(n)^codec.SignBit)
		} else {
			r.require(bytes.IndexByte(text, 0) < 0)
			dst = append(append(dst, text...), 0)
		}
	}
	r.expect("}")
	return dst, r.finish(c.key.tail)
}

// AppendUnsorted implements [codec.Codec].
func (c *Codec) AppendUnsorted(dst, sortable []byte) ([]byte, error) {
	dst = append(append(dst, c.key.head...), '{')
	for i, label := range c.key.labels {
		dst = append(dst, label...)
		if !c.KeyFields[i].Kind.Integer() {
			var value []byte
			value, sortable, _ = bytes.Cut(sortable, []byte{0})
			dst = append(dst, value...)
		} else if len(sortable) >= 8 {
			dst, sortable = strconv.AppendInt(dst, int64(binary.BigEndian.Uint64(sortable)^codec.SignBit), 10), sortable[8:]
		}
	}
	return append(append(dst, '}'), c.key.tail...), nil
}

// reader gives zeros after the first error, so that a decoder checks once.
type reader struct {
	data   []byte
	broken bool
}

func (r *reader) require(ok bool) {
	if !ok {
		r.data, r.broken = nil, true
	}
}

// skip passes some text, and reports false if that is not next.
func (r *reader) skip(text string) bool {
	found := len(r.data) >= len(text) && string(r.data[:len(text)]) == text
	if found {
		r.data = r.data[len(text):]
	}
	return found
}

func (r *reader) expect(text string) { r.require(r.skip(text)) }

func (r *reader) finish(tail string) error {
	if r.broken || string(r.data) != tail {
		return codec.ErrForeign
	}
	return nil
}

// after takes the value that follows a label.
func (r *reader) after(label string) (value []byte) {
	r.expect(label)
	size := celljson.Size(r.data)
	value, r.data = r.data[:size:size], r.data[size:]
	r.require(size > 0)
	return value
}

func (r *reader) skipFields(names ...string) {
	for _, name := range names {
		r.expect(`,"`)
		r.expect(name)
		r.after(`":`)
	}
}

func (r *reader) integer(label string) int64 {
	n, err := strconv.ParseInt(string(r.after(label)), 10, 64)
	r.require(err == nil)
	return n
}

func (r *reader) row(d *document) []record.Cell {
	if r.skip("null") {
		return nil
	}
	r.expect("{")
	values := make([]record.Cell, len(d.labels))
	for i, label := range d.labels {
		values[i] = r.value(&d.fields[i].Type, r.after(label))
	}
	r.expect("}")
	return values
}

func (r *reader) value(t *wire.Type, text []byte) record.Cell {
	switch {
	case string(text) == "null":
		r.require(t.Optional)
		return record.NullCell()
	case cellTypes[t.Kind] != 0:
		value, ok := celljson.Parse(cellTypes[t.Kind], text)
		r.require(ok)
		return value
	case t.Kind == wire.Float32:
		f, ok := celljson.ParseFloat(text, 32)
		r.require(ok)
		return record.FloatCell(f)
	case t.Kind == wire.Document:
		return record.BytesCell(text)
	}
	return r.list(t, text)
}

func (r *reader) list(t *wire.Type, text []byte) record.Cell {
	var list []byte
	count, named := 0, false
	r.require(bytes.HasPrefix(text, []byte("[")) == (t.Kind == wire.Array))
	for item := range celljson.Items(text) {
		if t.Kind == wire.Struct && !named {
			named = true
			r.require(count < len(t.Members))
		} else if !r.broken {
			list, count, named = record.AppendElement(list, r.value(t.Part(count), item)), count+1, false
		}
	}
	r.require(t.Kind != wire.Struct || count == len(t.Members))
	return record.BytesCell(list)
}

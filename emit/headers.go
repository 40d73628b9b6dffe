package emit

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"pgcdc/emit/codec"
	"pgcdc/emit/kafka"
	"pgcdc/record"
	"pgcdc/record/celljson"
)

// Records without an envelope carry its contents in headers.
const (
	headerPosition    = "pgcdc.position"
	headerVersion     = "pgcdc.schema_version"
	headerOp          = "pgcdc.op"
	headerTime        = "pgcdc.ts_us"
	headerExact       = "pgcdc.exact"
	headerReread      = "pgcdc.reread"
	headerUnavailable = "pgcdc.unavailable"
	headerPipeline    = "pgcdc.name"

	headerNewKey = "__debezium.newkey"
	headerOldKey = "__debezium.oldkey"
)

func jsonHeader(name string, value any) kafka.Header {
	text, _ := json.Marshal(value) // only strings, integers and booleans
	return kafka.Header{Key: name, Value: text}
}

func header(r kafka.Record, name string) []byte {
	if i := slices.IndexFunc(r.Headers, func(h kafka.Header) bool { return h.Key == name }); i >= 0 {
		return r.Headers[i].Value
	}
	return nil
}

// keyHeader has a key's integers and booleans as they are, and Postgres's text of the rest.
func keyHeader(name string, f *codec.Format, row record.Row) kafka.Header {
	object := []byte{'{'}
	for _, i := range f.Key() {
		field, cell := row.Schema().Field(i), row.Cells()[i]
		if field.Array || field.Refinement != record.Plain || field.Type != record.Int64 && field.Type != record.Bool {
			field.Type, cell = record.String, record.StringCell(field.Text(cell))
		}
		object = append(celljson.AppendString(object, f.Name(field.Name)), ':')
		object = append(celljson.Append(object, field.Type, cell), ',')
	}
	return kafka.Header{Key: name, Value: celljson.Close(object, '}')}
}

// flatHeaders are for the value that has just been encoded, and valid until the next.
func (e *Emitter) flatHeaders(r *Route, c *record.Change) []kafka.Header {
	e.resetHeaders()
	e.addHeader(headerPosition, c.Position.Append(e.headerText))
	e.addHeader(headerVersion, strconv.AppendInt(e.headerText, int64(r.Format.Source.Version), 10))
	e.addHeader(headerOp, append(e.headerText, byte(c.Op)))
	e.addHeader(headerTime, strconv.AppendInt(e.headerText, c.CommitTime, 10))
	if r.Signed {
		e.addHeader(headerPipeline, append(e.headerText, r.Format.Source.Pipeline...))
	}
	return markerHeaders(e.headers, e.Markers())
}

func (e *Emitter) resetHeaders() { e.headers, e.headerText = e.headers[:0], e.headerText[:0] }

// addHeader takes headerText with the header's value appended.
func (e *Emitter) addHeader(name string, text []byte) {
	e.headers, e.headerText = append(e.headers, kafka.Header{Key: name, Value: text[len(e.headerText):]}), text
}

// addOrigin adds the headers by which a log is searched. A message outside a transaction has no time.
func (e *Emitter) addOrigin(at record.Origin) {
	e.addHeader(headerPosition, at.Position.Append(e.headerText))
	if at.CommitTime != 0 {
		e.addHeader(headerTime, strconv.AppendInt(e.headerText, at.CommitTime, 10))
	}
}

func markerHeaders(headers []kafka.Header, m codec.Markers) []kafka.Header {
	if m.Exact != nil {
		headers = append(headers, jsonHeader(headerExact, m.Exact))
	}
	if m.Reread != nil {
		headers = append(headers, jsonHeader(headerReread, m.Reread))
	}
	if m.Unavailable != nil {
		headers = append(headers, jsonHeader(headerUnavailable, m.Unavailable))
	}
	return headers
}

func readHeaders(headers []kafka.Header, m *codec.Envelope) (err error) {
	for _, h := range headers {
		switch h.Key {
		case headerPosition:
			err = m.Position.UnmarshalText(h.Value)
		case headerVersion:
			m.Version, err = strconv.Atoi(string(h.Value))
		case headerOp:
			err = m.Op.UnmarshalText(h.Value)
		case headerTime:
			m.CommitTime, err = strconv.ParseInt(string(h.Value), 10, 64)
		}
		if err != nil {
			return fmt.Errorf("header %s: %w", h.Key, err)
		}
	}
	if m.None() {
		m.Markers, err = markersOf(headers)
	}
	return err
}

func markersOf(headers []kafka.Header) (codec.Markers, error) {
	if len(headers) == 0 {
		return codec.Markers{}, nil // before anything is allocated
	}
	var markers codec.Markers
	for _, h := range headers {
		var err error
		switch h.Key {
		case headerExact:
			err = json.Unmarshal(h.Value, &markers.Exact)
		case headerReread:
			err = json.Unmarshal(h.Value, &markers.Reread)
		case headerUnavailable:
			err = json.Unmarshal(h.Value, &markers.Unavailable)
		}
		if err != nil {
			return markers, fmt.Errorf("header %s: %w", h.Key, err)
		}
	}
	return markers, nil
}

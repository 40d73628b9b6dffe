package emit

import (
	"encoding/json"
	"fmt"
	"strconv"

	"pgcdc/emit/avro"
	"pgcdc/emit/kafka"
	"pgcdc/record"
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

	headerNewKey = "__debezium.newkey"
	headerOldKey = "__debezium.oldkey"
)

func jsonHeader(name string, value any) kafka.Header {
	text, _ := json.Marshal(value) // only strings, integers and booleans
	return kafka.Header{Key: name, Value: text}
}

func keyHeader(name string, row record.Row, key []int) kafka.Header {
	values := make(map[string]any, len(key))
	for _, i := range key {
		f, cell := row.Schema().Field(i), row.Cells()[i]
		values[avro.Name(f.Name)] = f.Text(cell)
		if !f.Array && f.Refinement == record.Plain && (f.Type == record.Int64 || f.Type == record.Bool) {
			values[avro.Name(f.Name)] = f.Value(cell)
		}
	}
	return jsonHeader(name, values)
}

func flatHeaders(codec *avro.Codec, c *record.Change) []kafka.Header {
	headers := []kafka.Header{
		{Key: headerPosition, Value: c.Position.Append(nil)},
		{Key: headerVersion, Value: strconv.AppendInt(nil, int64(codec.Version()), 10)},
		{Key: headerOp, Value: []byte{byte(c.Op)}},
		{Key: headerTime, Value: strconv.AppendInt(nil, c.CommitTime, 10)},
	}
	return markerHeaders(headers, codec.Markers(c))
}

func markerHeaders(headers []kafka.Header, m avro.Markers) []kafka.Header {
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

func readHeaders(codec *avro.Codec, headers []kafka.Header, m *Message) (err error) {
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
	markers, err := markersOf(headers)
	codec.Mark(&m.Change, markers)
	return err
}

func markersOf(headers []kafka.Header) (avro.Markers, error) {
	if len(headers) == 0 {
		return avro.Markers{}, nil // before anything is allocated
	}
	var markers avro.Markers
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

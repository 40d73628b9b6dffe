package audit

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

func (r *Reader) decode(ctx context.Context, record *kgo.Record) (Event, error) {
	e := Event{Partition: record.Partition, Offset: record.Offset, Published: record.Timestamp, RawKey: record.Key, Tombstone: record.Value == nil}
	if len(record.Headers) > 0 {
		e.Headers = map[string]string{}
	}
	for _, header := range record.Headers {
		e.Headers[header.Key] = string(header.Value)
	}
	if record.Key != nil {
		key, err := r.unframe(ctx, record.Key, true)
		if err != nil {
			return e, fmt.Errorf("key: %w", err)
		}
		e.Key, e.KeyColumns = key.row, key.record.columns
	}
	if e.Tombstone {
		return e, e.readPositionHeader()
	}
	value, err := r.unframe(ctx, record.Value, false)
	if err != nil {
		return e, fmt.Errorf("value: %w", err)
	}
	e.SchemaID, e.texts = value.schemaID, value.texts
	if value.record.name == "Envelope" {
		err = e.readEnvelope(value)
	} else {
		err = e.readFlat(value)
	}
	return e, err
}

type datum struct {
	schemaID int
	record   *node
	row      Row
	// texts has the members of the new row, if that is JSON.
	texts map[string]json.RawMessage
}

func (r *Reader) unframe(ctx context.Context, framed []byte, inKey bool) (datum, error) {
	if bytes.HasPrefix(framed, []byte("{")) {
		return readJSON(framed)
	}
	if len(framed) < 5 || framed[0] != 0 {
		return datum{}, errors.New("it lacks Confluent's framing")
	}
	id := int(binary.BigEndian.Uint32(framed[1:]))
	s, err := r.schema(ctx, id)
	if err != nil {
		return datum{}, fmt.Errorf("schema %d: %w", id, err)
	}
	row, err := s.decode(framed[5:], inKey)
	return datum{schemaID: id, record: s.root, row: row}, err
}

func (r *Reader) schema(ctx context.Context, id int) (*schema, error) {
	if cached, ok := r.schemas.Load(id); ok {
		return cached.(*schema), nil
	}
	url := fmt.Sprintf("%s/schemas/ids/%d", strings.TrimSuffix(r.Registry, "/"), id)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, http.NoBody)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(response.Body) // the status is reason enough
		return nil, fmt.Errorf("the registry answers %s: %s", response.Status, reason)
	}
	var answer struct{ Schema string }
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil {
		return nil, err
	}
	s, err := parseSchema(answer.Schema)
	if err == nil {
		r.schemas.Store(id, s)
	}
	return s, err
}

func (e *Event) readEnvelope(envelope datum) error {
	e.Op = property[string](envelope.row, "op")
	e.Before = property[Row](envelope.row, "before")
	e.After = property[Row](envelope.row, "after")
	e.Source = property[Row](envelope.row, "source")
	lsn, hasLSN := e.Source["commit_lsn"].(int64)
	ordinal, hasOrdinal := e.Source["ordinal"].(int64)
	version, hasVersion := e.Source["schema_version"].(int64)
	image := envelope.record.field("after")
	if !hasLSN || !hasOrdinal || !hasVersion || image == nil {
		return errors.New("the envelope lacks after, source.commit_lsn, source.ordinal or source.schema_version")
	}
	e.Position, e.SchemaVersion = Position{LSN: uint64(lsn), Ordinal: ordinal}, int(version)
	for name, text := range property[map[string]any](envelope.row, "exact") {
		if e.Exact == nil {
			e.Exact = map[string]string{}
		}
		e.Exact[name] = fmt.Sprint(text)
	}
	for _, name := range property[[]any](envelope.row, "reread") {
		e.Reread = append(e.Reread, fmt.Sprint(name))
	}
	for _, name := range property[[]any](envelope.row, "unavailable") {
		e.Unavailable = append(e.Unavailable, fmt.Sprint(name))
	}
	return errors.Join(convert(envelope.row["transaction"], &e.Transaction), e.checkImages(), e.nameColumns(image))
}

func (e *Event) checkImages() error {
	var fits bool
	switch e.Op {
	case "r", "c":
		fits = e.Before == nil && e.After != nil
	case "u":
		fits = e.After != nil
	case "d":
		fits = e.Before != nil && e.After == nil
	case "t":
		fits = e.RawKey == nil
	}
	if !fits {
		return fmt.Errorf("op %q does not go with key %v, before %v and after %v", e.Op, e.Key, e.Before, e.After)
	}
	return nil
}

func (e *Event) readFlat(flat datum) error {
	e.After = flat.row
	if flat.row["__deleted"] == "true" {
		e.Op, e.Before, e.After = "d", flat.row, nil
	}
	if _, ok := e.Headers["pgcdc.schema_version"]; !ok {
		return errors.New("the flat row lacks the header pgcdc.schema_version")
	}
	for name, target := range map[string]any{
		"pgcdc.schema_version": &e.SchemaVersion,
		"pgcdc.exact":          &e.Exact,
		"pgcdc.reread":         &e.Reread,
		"pgcdc.unavailable":    &e.Unavailable,
	} {
		if text, ok := e.Headers[name]; ok {
			if err := json.Unmarshal([]byte(text), target); err != nil {
				return fmt.Errorf("header %s: %w", name, err)
			}
		}
	}
	return errors.Join(e.readPositionHeader(), e.nameColumns(flat.record))
}

func (e *Event) readPositionHeader() error {
	var high, low uint32
	text := e.Headers["pgcdc.position"]
	if _, err := fmt.Sscanf(text, "%X/%X:%d", &high, &low, &e.Position.Ordinal); err != nil {
		return fmt.Errorf("header pgcdc.position is %q: %w", text, err)
	}
	e.Position.LSN = uint64(high)<<32 | uint64(low)
	return nil
}

// nameColumns turns the Avro field names in the markers into column names.
func (e *Event) nameColumns(image *node) (err error) {
	e.Columns = image.columns
	columnOf := func(marker string) string {
		name := strings.TrimPrefix(marker, beforePrefix)
		for _, f := range image.fields {
			if f.name == name {
				return strings.TrimSuffix(marker, name) + f.column
			}
		}
		err = fmt.Errorf("a marker names %q, which is not a field", marker)
		return marker
	}
	if len(e.Exact) > 0 {
		byColumn := make(map[string]string, len(e.Exact))
		for marker, text := range e.Exact {
			byColumn[columnOf(marker)] = text
		}
		e.Exact = byColumn
	}
	for _, markers := range [][]string{e.Reread, e.Unavailable} {
		for i, marker := range markers {
			markers[i] = columnOf(marker)
		}
	}
	return err
}

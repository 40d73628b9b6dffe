package audit

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// readJSON reads a key or a value, with or without Connect's schema. Only the table says what
// a JSON value means, so the datum keeps the text of its new row for Compare.
func readJSON(text []byte) (d datum, err error) {
	names, members, err := jsonObject(text)
	if err != nil {
		return d, err
	}
	if len(names) == 2 && names[0] == "schema" && names[1] == "payload" && members["schema"][0] == '{' {
		return readJSON(members["payload"])
	}
	d = datum{row: jsonRow(members), record: jsonRecord(names), texts: members}
	if members["source"] == nil || members["op"] == nil || members["unavailable"] == nil {
		return d, nil
	}
	d.record.name = "Envelope"
	image := jsonRecord(nil)
	for _, name := range []string{"source", "exact", "before", "after"} {
		if d.row[name] == nil {
			continue
		}
		inner, texts, err := jsonObject(members[name])
		if err != nil {
			return d, err
		}
		if d.row[name] = jsonRow(texts); name == "exact" {
			d.row[name] = map[string]any(jsonRow(texts))
		} else if name != "source" {
			image, d.texts = jsonRecord(inner), texts
		}
	}
	d.record.fields = []field{{name: "after", node: image}}
	return d, nil
}

func jsonObject(text []byte) (names []string, members map[string]json.RawMessage, err error) {
	if err := json.Unmarshal(text, &members); err != nil || members == nil {
		return nil, nil, errors.Join(errors.New("it is neither a JSON object nor framed Avro"), err)
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	for _, err = decoder.Token(); err == nil && decoder.More(); err = decoder.Decode(new(json.RawMessage)) {
		name, _ := decoder.Token() // the text is valid
		names = append(names, name.(string))
	}
	return names, members, err
}

func jsonRecord(names []string) *node {
	record := &node{kind: "record", columns: names}
	for _, name := range names {
		record.fields = append(record.fields, field{name: name, column: name})
	}
	return record
}

func jsonRow(members map[string]json.RawMessage) Row {
	row := Row{}
	for name, text := range members {
		row[name] = jsonValue(text, "")
	}
	return row
}

var signedYear = regexp.MustCompile(`^([-+]?\d{4,})(-\d\d-\d\d.*)$`)

// jsonValue gives a value of a Row. typeName is its column's, if that is known. An object stays text.
func jsonValue(text json.RawMessage, typeName string) any {
	var elements []json.RawMessage
	var s string
	switch {
	case string(text) == "null" || len(text) == 0:
		return nil
	case typeName == "json" || typeName == "jsonb" || text[0] == '{':
		return string(text)
	case json.Unmarshal(text, &elements) == nil:
		values := []any{}
		for _, element := range elements {
			values = append(values, jsonValue(element, strings.TrimSuffix(strings.TrimSuffix(typeName, "bytea[]"), "[]")))
		}
		return values
	case text[0] == 't' || text[0] == 'f':
		return text[0] == 't'
	case json.Unmarshal(text, &s) == nil:
		return jsonString(s, typeName)
	}
	if n, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return n
	}
	f, _ := strconv.ParseFloat(string(text), 64) // what else JSON has
	return f
}

func jsonString(s, typeName string) any {
	if data, err := base64.StdEncoding.DecodeString(s); typeName == "bytea" && err == nil {
		return data
	}
	if parts := signedYear.FindStringSubmatch(s); parts != nil && !strings.HasSuffix(s, " BC") && (typeName == "date" || strings.HasPrefix(typeName, "timestamp")) {
		year, _ := strconv.Atoi(parts[1]) // it is digits
		return withEra(year, parts[2])
	}
	return s
}

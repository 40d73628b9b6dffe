package contract

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode/utf8"

	"pgcdc/record"
)

const jsonSpace = " \t\r\n"

var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05Z07", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05", time.DateOnly,
}

// Cell converts a JSON value to a cell of [Type.Field]. JSON's null is NULL.
// Bytes are a base64 string, and a Timestamp is an ISO 8601 string, in UTC if
// it has no zone. Nothing else is converted and nothing is rounded. The cell
// may share memory with raw, and an error never quotes the value.
func (t Type) Cell(raw json.RawMessage) (record.Cell, error) {
	if !json.Valid(raw) || !utf8.Valid(raw) {
		return record.Cell{}, fmt.Errorf("expected %s, found invalid JSON", t)
	}
	cell, problem := t.cell(bytes.Trim(raw, jsonSpace))
	if problem != nil {
		return record.Cell{}, errors.New(problem.reason)
	}
	return cell, nil
}

func (t Type) cell(raw []byte) (record.Cell, *flaw) {
	switch kind := kindOf(raw); {
	case kind == nullKind:
		return record.NullCell(), nil
	case t.open(), t == JSON, (t == Array || t == Map) && kind == t:
		return record.BytesCell(raw), nil
	case t == Bool && kind == Bool:
		return record.BoolCell(raw[0] == 't'), nil
	case t.numeric() && kind == numberKind:
		return t.numberCell(raw)
	case (t == String || t == Bytes || t == Timestamp) && kind == String:
		text, exact := unquote(raw)
		if !exact {
			return record.Cell{}, inexact(t)
		}
		return t.textCell(text)
	default:
		return record.Cell{}, wrongType(t, string(kind))
	}
}

func (t Type) numberCell(text []byte) (record.Cell, *flaw) {
	n, ok := parseNumber(text)
	if ok && t == Int64 {
		if value, exact := n.int(); exact {
			return record.IntCell(value), nil
		}
	} else if value, exact := n.float(); ok && exact {
		return record.FloatCell(value), nil
	}
	return record.Cell{}, inexact(t)
}

func (t Type) textCell(text []byte) (record.Cell, *flaw) {
	switch t {
	case Bytes:
		data, err := base64.StdEncoding.AppendDecode(nil, text)
		if err != nil {
			return record.Cell{}, wrongType(t, "a string that is not base64")
		}
		return record.BytesCell(data), nil
	case Timestamp:
		return timeCell(string(text))
	default:
		return record.BytesCell(text), nil
	}
}

func timeCell(text string) (record.Cell, *flaw) {
	text = strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, text); err == nil {
			if t.Nanosecond()%1000 != 0 {
				return record.Cell{}, inexact(Timestamp)
			}
			return record.IntCell(t.UnixMicro()), nil
		}
	}
	return record.Cell{}, wrongType(Timestamp, "a string that is not an ISO 8601 time")
}

// unquote reads a valid JSON string. It is not exact if half a surrogate pair,
// which UTF-8 cannot hold, was replaced.
func unquote(raw []byte) (text []byte, exact bool) {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1], true
	}
	var s string
	if json.Unmarshal(raw, &s) != nil {
		return nil, false
	}
	const replacement = string(utf8.RuneError)
	replaced := strings.Count(s, replacement)
	return []byte(s), replaced == 0 ||
		replaced <= bytes.Count(raw, []byte(replacement))+bytes.Count(bytes.ToLower(raw), []byte(`\ufffd`))
}

// The kinds of JSON value that are not one Type.
const (
	nullKind   Type = "null"
	numberKind Type = "number"
)

func kindOf(document []byte) Type {
	if document = bytes.TrimLeft(document, jsonSpace); len(document) == 0 {
		return nullKind
	}
	switch document[0] {
	case 'n':
		return nullKind
	case '{':
		return Map
	case '[':
		return Array
	case '"':
		return String
	case 't', 'f':
		return Bool
	}
	return numberKind
}

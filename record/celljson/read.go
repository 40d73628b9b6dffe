package celljson

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"iter"
	"math"
	"strconv"

	"pgcdc/record"
)

// The functions here give each value as it was written, so no number passes through a float.
// They are safe on any text, but do not find every mistake in it.

// Parse undoes [Append]. The cell may share the value's memory.
func Parse(t record.Type, value []byte) (c record.Cell, ok bool) {
	if string(value) == "null" {
		return record.NullCell(), true
	}
	text, quoted := Unquote(value)
	switch t {
	case record.Int64, record.Timestamp:
		n, err := strconv.ParseInt(string(value), 10, 64)
		return record.IntCell(n), err == nil
	case record.Float64:
		f, ok := ParseFloat(value, 64)
		return record.FloatCell(f), ok
	case record.Bool:
		return record.BoolCell(string(value) == "true"), string(value) == "true" || string(value) == "false"
	case record.Bytes:
		data, err := base64.StdEncoding.AppendDecode(nil, text)
		return record.BytesCell(data), quoted && err == nil
	default:
		return record.BytesCell(text), quoted
	}
}

// ParseFloat undoes [AppendFloat].
func ParseFloat(value []byte, bits int) (f float64, ok bool) {
	text, quoted := Unquote(value)
	if !quoted {
		text = value
	}
	f, err := strconv.ParseFloat(string(text), bits)
	return f, err == nil && quoted == (math.IsNaN(f) || math.IsInf(f, 0))
}

// Unquote reports false for a value that is not a string. The text may share the value's memory.
func Unquote(value []byte) (text []byte, ok bool) {
	if len(value) < 2 || value[0] != '"' || value[len(value)-1] != '"' {
		return nil, false
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1], true
	}
	var s string
	err := json.Unmarshal(value, &s)
	return []byte(s), err == nil
}

// Size is the length of the value with which a text starts.
func Size(text []byte) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			if depth == 0 {
				return i
			}
			depth--
		case ',', ':', ' ', '\t', '\r', '\n':
			if depth == 0 {
				return i
			}
		}
	}
	return len(text)
}

// Items yields the elements of an array, or an object's names and values in turn.
func Items(container []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := container[min(1, len(container)):]; ; {
			rest = bytes.TrimLeft(rest, ",: \t\r\n")
			size := Size(rest)
			if size == 0 || !yield(rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

// Members yields an object's names, without their quotes, and their values.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		var quoted []byte
		for item := range Items(object) {
			if quoted == nil {
				quoted = item
				continue
			}
			if name, _ := Unquote(quoted); !yield(name, item) {
				return
			}
			quoted = nil
		}
	}
}

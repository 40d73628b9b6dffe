package spill

import (
	"bytes"
	"encoding/json"
	"iter"
	"strconv"
)

// The functions here take apart text that [json.Valid] has accepted. They give
// each value as it was written, so no number passes through a float.

// items yields the elements of an array, or an object's names and values in turn.
func items(container []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		rest := container[1 : len(container)-1]
		for {
			if rest = bytes.TrimLeft(rest, ",: \t\r"); len(rest) == 0 {
				return
			}
			size := valueSize(rest)
			if !yield(rest[:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

func members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		var quoted []byte
		for item := range items(object) {
			if quoted == nil {
				quoted = item
				continue
			}
			if name, _ := unquote(quoted); !yield(name, item) {
				return
			}
			quoted = nil
		}
	}
}

func valueSize(text []byte) int {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			for i++; text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case ',', ':', ' ', '\t', '\r':
			if depth == 0 {
				return i
			}
		}
	}
	return len(text)
}

// unquote reports false for a value that is not a string. The text may share
// the value's memory.
func unquote(value []byte) (text []byte, ok bool) {
	if value[0] != '"' {
		return nil, false
	}
	if bytes.IndexByte(value, '\\') < 0 {
		return value[1 : len(value)-1], true
	}
	var s string
	err := json.Unmarshal(value, &s)
	return []byte(s), err == nil
}

func parseInt(value []byte) (n int64, ok bool) {
	n, err := strconv.ParseInt(string(value), 10, 64)
	return n, err == nil
}

func parseBool(value []byte) (b, ok bool) { return value[0] == 't', value[0] == 't' || value[0] == 'f' }

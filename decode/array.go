package decode

import (
	"bytes"

	"pgcdc/record"
)

// arrayParser reads {a,"b c",NULL}. An array that a flat list cannot hold is
// NULL with its exact text: one with bounds, dimensions or an inexact element.
func arrayParser(parseElement parser, delimiter byte) parser {
	return func(b *record.Batch, text []byte, into *record.Cell) bool {
		if len(text) < 2 || text[len(text)-1] != '}' {
			return false
		}
		flat := text[0] == '{' && text[1] != '{'
		var scratch [256]byte
		list := scratch[:0]
		for rest := text[1:]; flat && len(rest) > 1; {
			var element []byte
			var null bool
			element, null, rest = cutElement(b, rest, delimiter)
			if len(rest) == 0 {
				return false
			}
			*into = record.NullCell()
			if !null && !parseElement(b, element, into) {
				return false
			}
			list, flat = record.AppendElement(list, *into), !into.Marked()
			if rest[0] == delimiter && len(rest) > 2 {
				rest = rest[1:]
			} else if len(rest) > 1 {
				return false
			}
		}
		if flat {
			*into = record.BytesCell(b.Keep(list))
		} else {
			*into = record.NullCell().WithExact(b.Keep(text))
		}
		return true
	}
}

// cutElement reads up to the delimiter or closing brace that ends an element.
func cutElement(b *record.Batch, text []byte, delimiter byte) (element []byte, null bool, rest []byte) {
	if text[0] != '"' {
		end := bytes.IndexByte(text, delimiter)
		if end < 0 {
			end = len(text) - 1
		}
		return text[:end], string(text[:end]) == "NULL", text[end:]
	}
	escaped := false
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == '\\':
			i, escaped = i+1, true
		case text[i] == '"' && escaped:
			return unescape(b.Keep(text[1:i])), false, text[i+1:]
		case text[i] == '"':
			return text[1:i], false, text[i+1:]
		}
	}
	return nil, false, nil
}

// unescape removes backslashes in place.
func unescape(text []byte) []byte {
	plain := text[:0]
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' {
			i++
		}
		plain = append(plain, text[i])
	}
	return plain
}

package wire

import (
	"bytes"
	"encoding/hex"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"pgcdc/record"
	"pgcdc/record/celljson"
)

var (
	// quotedOrNull is an element of an array of strings, or a part of an hstore.
	quotedOrNull = regexp.MustCompile(`(?s)"((?:[^"\\]|\\.)*)"|NULL`)
	unescaper    = strings.NewReplacer(`\\`, `\`, `\"`, `"`)
	escaper      = strings.NewReplacer(`\`, `\\`, `"`, `\"`)
)

func quotedStrings(text string) (cells []record.Cell) {
	for _, match := range quotedOrNull.FindAllStringSubmatch(text, -1) {
		if match[0] == "NULL" {
			cells = append(cells, record.NullCell())
		} else {
			cells = append(cells, record.StringCell(unescaper.Replace(match[1])))
		}
	}
	return cells
}

// parseText undoes [record.Field.Text], for the types whose values a form can fail to hold.
func parseText(f record.Field, text string) (record.Cell, bool) {
	switch {
	case f.Array:
		return pack(quotedStrings(text)...), true
	case f.Type == record.Timestamp || f.Refinement == record.Date || f.Refinement == record.Time:
		return parseTime(f, text)
	case f.Type == record.Bytes:
		data, err := hex.DecodeString(strings.TrimPrefix(text, `\x`))
		return record.BytesCell(data), err == nil
	case f.Refinement == record.Decimal && text == "NaN":
		return record.NullCell().WithExact([]byte(text)), true
	}
	return record.StringCell(text), f.Type == record.String || f.Type == record.JSON
}

// parsed applies a conversion of typed cells to a field, which may have their text instead, as arrays do.
func parsed(f, typed record.Field, c conversion) conversion {
	if f.Type != record.String {
		return c
	}
	inner := Field{Source: typed, conversion: c}
	c.to = func(s *Scratch, text record.Cell) (record.Cell, bool) {
		cell, ok := parseText(typed, string(text.Bytes()))
		if !ok {
			return record.NullCell(), false
		}
		return inner.Value(s, cell)
	}
	c.from = func(value record.Cell) (record.Cell, bool) {
		cell, ok := inner.Cell(value)
		return record.StringCell(typed.Text(cell)), ok
	}
	return c
}

// embedded cannot show the white space around a document, or tell its null from SQL's.
func embedded(f record.Field, inKey bool) conversion {
	if inKey {
		return exact(f, inKey)
	}
	return conversion{
		Type: Type{Kind: Document},
		to: func(_ *Scratch, c record.Cell) (record.Cell, bool) {
			document := bytes.TrimSpace(c.Bytes())
			if string(document) == "null" {
				return record.NullCell(), false
			}
			return record.BytesCell(document), len(document) == len(c.Bytes())
		},
		from: func(value record.Cell) (record.Cell, bool) { return value, true },
	}
}

func hstore() conversion {
	parse := func(text string) record.Cell {
		object := []byte{'{'}
		for i, part := range quotedStrings(text) {
			object = append(celljson.Append(object, record.String, part), ":,"[i%2])
		}
		return record.BytesCell(celljson.Close(object, '}'))
	}
	return ofText(debezium(String, "data.Json").asText(), parse, func(value record.Cell) string {
		var pairs []string
		for name, member := range celljson.Members(value.Bytes()) {
			printed := "NULL"
			if text, quoted := celljson.Unquote(member); quoted {
				printed = `"` + escaper.Replace(string(text)) + `"`
			}
			pairs = append(pairs, `"`+escaper.Replace(string(name))+`"=>`+printed)
		}
		return strings.Join(pairs, ", ")
	})
}

func bit() conversion {
	c := ofText(Type{Kind: Bool}, func(text string) record.Cell { return record.BoolCell(text == "1") }, func(value record.Cell) string {
		return strconv.FormatInt(value.Int(), 10)
	})
	c.approximate = false
	return c
}

// bitString is a number's bytes from the least, which say nothing of leading zeros.
func bitString(form Form) conversion {
	parse := func(text string) record.Cell {
		n, ok := new(big.Int).SetString("0"+text, 2)
		if !ok {
			return record.NullCell()
		}
		data := n.Bytes()
		slices.Reverse(data)
		return record.BytesCell(data)
	}
	c := ofText(debezium(Bytes, "data.Bits", Parameter{"length", strconv.Itoa(form.Digits)}), parse, func(value record.Cell) string {
		data := slices.Clone(value.Bytes())
		slices.Reverse(data)
		text := new(big.Int).SetBytes(data).Text(2)
		if form.Name == Bits {
			text = strings.Repeat("0", max(form.Digits-len(text), 0)) + text
		}
		return text
	})
	c.approximate = form.Name == VariableBits
	return c
}

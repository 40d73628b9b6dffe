package wire

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"pgcdc/record"
)

var (
	coordinate    = Type{Kind: Float64}
	srid          = Member{"srid", Type{Kind: Int32}.OrNull()}
	pointType     = structOf("data.geometry.Point", "Geometry (POINT)", Member{"x", coordinate}, Member{"y", coordinate}, Member{"wkb", Type{Kind: Bytes}.OrNull()}, srid)
	geographyType = structOf("data.geometry.Geography", "Geography", Member{"wkb", Type{Kind: Bytes}}, srid)
	geometryType  = Type{
		Kind: Struct, Name: debeziumPrefix + "data.geometry.Geometry", Version: 2, Doc: "Geometry", meaning: "geometry",
		Members: []Member{{"wkb", Type{Kind: Bytes}}, srid, {"extensions", Type{Kind: Map, Items: &Type{Kind: String}}.OrNull()}},
	}
)

// The shapes of well-known binary.
const (
	wkbPoint = iota + 1
	wkbLineString
	wkbPolygon
)

// numbers finds those between the brackets and commas of a text.
func numbers(text string) (cells []record.Cell) {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("()[]{}<>, ", r) }) {
		n, _ := strconv.ParseFloat(word, 64) // a mistake shows when the value is printed
		cells = append(cells, record.FloatCell(n))
	}
	return cells
}

// wkb is little-endian well-known binary. header has the shape and its counts.
func wkb(coordinates []record.Cell, header ...int) record.Cell {
	data := []byte{1}
	for _, n := range header {
		data = binary.LittleEndian.AppendUint32(data, uint32(n))
	}
	for _, c := range coordinates {
		data = binary.LittleEndian.AppendUint64(data, math.Float64bits(c.Float()))
	}
	return record.BytesCell(data)
}

// ofNumbers makes a conversion of a text that has at least some numbers.
func ofNumbers(t Type, least int, build func(text string, n []record.Cell) record.Cell, show func(record.Cell) string) conversion {
	return ofText(t, func(text string) record.Cell {
		if n := numbers(text); len(n) >= least {
			return build(text, n)
		}
		return record.NullCell()
	}, show)
}

func pointOf(_ string, n []record.Cell) record.Cell {
	return pack(n[0], n[1], wkb(n[:2], wkbPoint), record.NullCell())
}

func point() conversion {
	return ofNumbers(pointType, 2, pointOf, func(value record.Cell) string {
		n := slices.Collect(value.Elements())
		return fmt.Sprintf("(%v,%v)", n[0].Float(), n[1].Float())
	})
}

func circle() conversion {
	t := structOf("data.geometry.Circle", "Geometry (CIRCLE)", Member{"center", pointType}, Member{"radius", coordinate})
	return ofNumbers(t, 3, func(text string, n []record.Cell) record.Cell { return pack(pointOf(text, n), n[2]) }, nil)
}

func line() conversion {
	t := structOf("data.geometry.Line", "Geometry (LINE)", Member{"a", coordinate}, Member{"b", coordinate}, Member{"c", coordinate})
	return ofNumbers(t, 3, func(_ string, n []record.Cell) record.Cell { return pack(n[:3]...) }, nil)
}

// outline is for the built-in types that are lists of points.
func outline(name Name) conversion {
	return ofNumbers(geometryType, 2, func(text string, n []record.Cell) record.Cell {
		extensions := []record.Cell{record.StringCell("type"), record.StringCell(string(name))}
		if name == Path {
			extensions = append(extensions, record.StringCell("closed"), record.StringCell(strconv.FormatBool(text[0] == '(')))
		}
		if name == Box && len(n) == 4 {
			n = []record.Cell{n[0], n[1], n[0], n[3], n[2], n[3], n[2], n[1]}
		}
		shape := wkb(n, wkbLineString, len(n)/2)
		if name == Box || name == Polygon {
			if !slices.Equal(n[:2], n[len(n)-2:]) {
				n = append(n, n[:2]...) // a ring ends where it begins
			}
			shape = wkb(n, wkbPolygon, 1, len(n)/2)
		}
		return pack(shape, record.NullCell(), pack(extensions...))
	}, nil)
}

// postGIS is for the types that show as extended well-known binary, in hexadecimal.
func postGIS(t Type) conversion {
	const hasSRID = 0x20000000
	parse := func(text string) record.Cell {
		data, err := hex.DecodeString(text)
		if err != nil || len(data) < 9 {
			return record.NullCell()
		}
		members := []record.Cell{record.BytesCell(data), record.NullCell(), record.NullCell()}
		if binary.LittleEndian.Uint32(data[1:])&hasSRID != 0 {
			members[1] = record.IntCell(int64(int32(binary.LittleEndian.Uint32(data[5:]))))
		}
		return pack(members[:len(t.Members)]...)
	}
	return ofText(t, parse, func(value record.Cell) string { return fmt.Sprintf("%X", slices.Collect(value.Elements())[0].Bytes()) })
}

// vector is an array of the numbers in a text. format and separator print them again.
func vector(t Type, kind Kind, format, separator string) conversion {
	t.Items = &Type{Kind: kind}
	parse := func(text string) record.Cell {
		n := numbers(text)
		for i := range n {
			if kind == Int16 {
				n[i] = record.IntCell(int64(n[i].Float()))
			}
		}
		return pack(n...)
	}
	return ofText(t, parse, func(value record.Cell) string {
		var words []string
		for n := range value.Elements() {
			if kind == Int16 {
				words = append(words, strconv.FormatInt(n.Int(), 10))
			} else {
				words = append(words, strconv.FormatFloat(n.Float(), 'g', -1, 32)) // they are reals in Postgres
			}
		}
		return fmt.Sprintf(format, strings.Join(words, separator))
	})
}

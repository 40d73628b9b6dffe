package decode_test

import (
	"encoding/binary"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/decode"
	"pgcdc/record"
)

// message builds a pgoutput message: integers in their own width, strings with a zero byte.
func message(kind byte, parts ...any) []byte {
	data := []byte{kind}
	for _, part := range parts {
		if text, ok := part.(string); ok {
			part = append([]byte(text), 0)
		}
		data, _ = binary.Append(data, binary.BigEndian, part)
	}
	return data
}

type unchanged struct{}

// tuple takes strings, nil and unchanged.
func tuple(values ...any) []byte {
	data := binary.BigEndian.AppendUint16(nil, uint16(len(values)))
	for _, value := range values {
		switch value := value.(type) {
		case string:
			data = append(data, message('t', uint32(len(value)), []byte(value))...)
		case unchanged:
			data = append(data, 'u')
		default:
			data = append(data, 'n')
		}
	}
	return data
}

const (
	oid       = uint32(16384)
	commitLSN = uint64(0x16_B374D848)
)

var (
	begin  = message('B', commitLSN, uint64(1_000_000), uint32(77))
	commit = message('C', byte(0), commitLSN, commitLSN+48, uint64(1_000_000))
)

func plain(typeOID uint32) catalog.Type {
	return catalog.Type{OID: typeOID, Base: typeOID, Name: "type"}
}

func arrayOf(typeOID uint32) catalog.Type { return catalog.Type{Base: typeOID, Delimiter: ','} }

func tableOf(types ...catalog.Type) (*catalog.Version, []byte) {
	v := &catalog.Version{Table: record.Table{Schema: "public", Name: "t"}, Number: 3}
	relation := message('R', oid, "public", "t", byte('d'), uint16(len(types)))
	for i, t := range types {
		name := fmt.Sprint("c", i)
		v.Shape.Columns = append(v.Shape.Columns, catalog.Column{Name: name, Type: t})
		relation = append(relation, message(0, name, t.OID, t.Modifier)...)
	}
	return v, relation
}

// bound returns a decoder inside a transaction, with a table of these types.
func bound(t testing.TB, types ...catalog.Type) *decode.Decoder {
	t.Helper()
	v, relation := tableOf(types...)
	d := &decode.Decoder{}
	for _, m := range [][]byte{begin, relation} {
		_, err := d.Decode(1, m)
		require.NoError(t, err)
	}
	target, err := decode.NewTarget(v, v.Shape.Columns)
	require.NoError(t, err)
	require.NoError(t, d.Bind(oid, target, decode.Forever))
	return d
}

package catalog_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/record"
)

func numeric(precision, scale int32) catalog.Type {
	modifier := precision<<16 + scale&0x7ff + 4
	return catalog.Type{OID: pgtype.NumericOID, Base: pgtype.NumericOID, Modifier: modifier, BaseModifier: modifier}
}

var types = map[string]catalog.Type{
	"":       {OID: pgtype.Int4OID, Base: pgtype.Int4OID},
	"bigint": {OID: pgtype.Int8OID, Base: pgtype.Int8OID},
	"float":  {OID: pgtype.Float8OID, Base: pgtype.Float8OID},
	"text":   {OID: pgtype.TextOID, Base: pgtype.TextOID},
	"8,2":    numeric(8, 2), "38,2": numeric(38, 2), "39,2": numeric(39, 2), "10,4": numeric(10, 4),
}

// version reads columns like "1:id 2:n:bigint". The first is the key.
func version(columns string) *catalog.Version {
	v := &catalog.Version{Shape: catalog.Shape{OID: 1}}
	for column := range strings.FieldsSeq(columns) {
		parts := strings.Split(column+":", ":")
		number, _ := strconv.Atoi(parts[0])
		t := types[parts[2]]
		t.Name = parts[2]
		v.Shape.Columns = append(v.Shape.Columns, catalog.Column{Number: int16(number), Name: parts[1], Type: t})
	}
	key := v.Shape.Columns[0].Name
	v.Shape.Key, v.Key = []string{key}, []catalog.KeyField{{Field: key, Column: key}}
	v.Schema, _ = catalog.SchemaOf(v.Shape.Columns, v.Shape.Key)
	return v
}

func history(versions string) (h catalog.History) {
	for i, columns := range strings.Split(versions, ">") {
		v := version(columns)
		v.Number, v.Position, v.Shape = i+1, record.Position{Commit: record.LSN(10 * (i + 1))}, h.Trace(v.Shape)
		h = append(h, v)
	}
	return h
}

func TestClassify(t *testing.T) {
	for versions, want := range map[string]string{
		"1:id 2:n > 1:id 2:n":                     "unchanged full",
		"1:id 2:n > 1:id:bigint 2:n:bigint":       "absorbed full",
		"1:id 2:n:8,2 > 1:id 2:n:38,2":            "absorbed full",
		"1:id 2:n > 1:id 2:m 3:c":                 "compatible full",
		"1:id 2:n > 1:id":                         "compatible full",
		"1:id 2:n:8,2 > 1:id 2:n:39,2":            "breaking none",
		"1:id 2:n:8,2 > 1:id 2:n:10,4":            "breaking none",
		"1:id 2:n > 1:id 2:n:float":               "breaking backward",
		"1:id 2:n:float > 1:id 2:n":               "breaking forward",
		"1:id 2:n 3:f:float > 1:id 2:n:float 3:f": "breaking none",
		"1:id 2:n > 1:id > 1:id 3:n:text":         "breaking none",
		"1:id 2:n > 1:id:text 2:n":                "breaking none, another key",
		"1:id 2:n > 2:n 1:id":                     "breaking none, another key",
	} {
		h := history(versions)
		d := catalog.Classify(h[:len(h)-1], h.Latest())
		got := fmt.Sprint(d.Class, " ", d.Compatibility)
		if d.KeyChanged {
			got += ", another key"
		}
		assert.Equal(t, want, got, versions)
	}
}

func TestRenamedColumnThatWasTakenForANewOneIsAChange(t *testing.T) {
	h := history("1:id 2:a 0:b > 1:id 2:b")
	h[1].Schema, h[1].Retained = h[0].Schema, []catalog.KeyField{{Field: "a", Column: "b"}}
	require.Equal(t, catalog.Absorbed, catalog.Classify(h[:1], h[1]).Class)
}

func TestNumericMapping(t *testing.T) {
	for want, numerics := range map[string][]catalog.Type{
		"decimal(38,0)": {numeric(38, 0), numeric(3, -35)},
		"decimal(38,5)": {numeric(2, 5)},
		"string":        {numeric(39, 0), numeric(3, -36), numeric(2, 39), {Base: pgtype.NumericOID, BaseModifier: -1}},
	} {
		for _, n := range numerics {
			assert.Equal(t, want, n.Field("n").TypeName())
		}
	}
}

// fingerprint reads columns as version does. One whose type is "same" has an untouched catalog row.
func fingerprint(columns string, attributes int, stamp uint32) *catalog.Fingerprint {
	f := &catalog.Fingerprint{Shape: version(columns).Shape, Attributes: attributes}
	for i := range f.Shape.Columns {
		c := &f.Shape.Columns[i]
		c.Stamp = stamp
		if c.Type.Name == "same" {
			c.Stamp = 1
		}
		c.Type = catalog.Type{}
	}
	return f
}

// Each row shows a column as its likeliest number, and after a colon all that it may be.
func TestIntervalIdentifiesColumns(t *testing.T) {
	before := fingerprint("1:id 2:a 3:b", 3, 1)
	for _, c := range []struct {
		now        string
		attributes int
		row, want  string
	}{
		{"1:id 2:x 3:y", 3, "id a y", "1:1 2:2 3:3"},                     // all are still there, so order tells
		{"1:id 2:a 3:b", 3, "id b a", "1:1 2:2 3:3"},                     // swapped, and swapped back
		{"1:id 3:a 4:z", 4, "id a", "1:1 3:3"},                           // a dropped, and b renamed to a
		{"1:id 3:a 4:b", 4, "id a b", "1:1 2:23 3:34"},                   // and then b added again
		{"1:id 3:b:same 4:z", 4, "id a b", "1:1 2:2 3:3"},                // an untouched row tells
		{"1:id 2:a:same 4:z", 4, "id a z", "1:1 2:2 4:34"},               // b may have been called z
		{"1:id 2:a 3:b 4:c 5:d", 5, "id a b x", "1:1 2:2 3:3 4:4"},       // columns are added in order
		{"1:id 2:a:same 3:b:same 5:d", 5, "id a b x", "1:1 2:2 3:3 0:5"}, // or it was dropped again
	} {
		r := &catalog.Relation{OID: 1}
		for i, name := range strings.Fields(c.row) {
			r.Columns = append(r.Columns, catalog.RelationColumn{Name: name, Identity: i == 0})
		}
		interval := catalog.Between(before, fingerprint(c.now, c.attributes, 2))
		shape, identified := r.Infer(&before.Shape, interval, make([]catalog.Type, len(r.Columns)), false)
		require.True(t, identified)
		var got []string
		for _, column := range interval.Doubt(shape, r, false).Columns {
			var others []string
			for _, other := range column.Others {
				others = append(others, fmt.Sprint(other.Number))
			}
			got = append(got, fmt.Sprint(column.Number, ":", strings.Join(slices.Compact(others), "")))
		}
		assert.Equal(t, c.want, strings.Join(got, " "), "%s, now %s", c.row, c.now)
	}
}

func TestSplitSharesPagesEvenly(t *testing.T) {
	require.Equal(t, [][]catalog.Extent{
		{{Store: 1, End: 2}, {Store: 2, End: 4}},
		{{Store: 2, Page: 4, End: 8}},
	}, catalog.Split([]catalog.Extent{{Store: 1, End: 2}, {Store: 2, End: 8}}, 2))
}

func TestTraceFollowsNames(t *testing.T) {
	for versions, want := range map[string]string{
		"1:id 2:card > 1:id 2:pan > 1:id 2:x":     "[pan card] []",
		"1:id 2:card > 1:id 3:x":                  "[] []",
		"1:id 2:card > 1:id 0:x":                  "[] [card]",
		"1:id 2:card > 1:id 0:x > 1:id 0:y":       "[] [x card]",
		"1:id 2:card > 1:id 0:x > 1:id 2:x":       "[card] []",
		"1:id 2:card > 1:id 0:x > 1:id 3:x":       "[] []",
		"1:id > 1:id 0:card > 1:id 2:x":           "[] [card]",
		"1:id 2:card 3:note > 1:id 0:card 0:note": "[] [card note]",
	} {
		columns := history(versions).Latest().Shape.Columns
		last := columns[len(columns)-1]
		assert.Equal(t, want, fmt.Sprint(last.Former, last.Maybe), versions)
	}
}

func ExampleClassify() {
	h := history("1:id 2:total:8,2 > 1:id 2:total:10,4")
	d := catalog.Classify(h[:1], h.Latest())
	fmt.Println(d.Class, "-", d.Edits[1])
	// Output: breaking - total: published as decimal(38,4), was decimal(38,2)
}

func ExampleHistory_At() {
	h := history("1:id > 1:id 2:note") // from LSN 10, and from LSN 20
	for _, lsn := range []record.LSN{19, 20} {
		fmt.Println(h.At(record.Position{Commit: lsn}).Number)
	}
	// Output:
	// 1
	// 2
}

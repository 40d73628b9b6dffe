package audit_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/testbed/audit"
)

const (
	decimalType = `{"type": "bytes", "logicalType": "decimal", "precision": 38, "scale": 2}`
	dateType    = `{"type": "int", "logicalType": "date"}`
	timeType    = `{"type": "long", "logicalType": "time-micros"}`
	localType   = `{"type": "long", "logicalType": "local-timestamp-micros"}`
	microsType  = `{"type": "long", "logicalType": "timestamp-micros"}`
	zonedType   = `{"type": "string", "connect.name": "io.debezium.time.ZonedTimestamp"}`
)

func arrayOf(items string) string { return `{"type": "array", "items": ["null", ` + items + `]}` }

func TestCompareTellsEachValueFromItsNearMiss(t *testing.T) {
	for _, c := range []struct{ column, stored, avroType, right, wrong string }{
		{"boolean", "t", `"boolean"`, `true`, `false`},
		{"bytea", `\x00ff`, `"bytes"`, `"\u0000\u00ff"`, `"\u0000"`},
		{"bytea", ``, `"bytes"`, `""`, `null`},
		{"smallint", "1", `"long"`, `1`, `65537`},
		{"bigint", "9223372036854775807", `"long"`, `9223372036854775807`, `9223372036854775806`},
		{"oid", "4294967295", `"long"`, `4294967295`, `2147483647`},
		{"real", "0.1", `"double"`, `0.10000000149011612`, `0.1`},
		{"float8", "0.30000000000000004", `"double"`, `0.30000000000000004`, `0.3`},
		{"numeric(10,2)", "-1.29", decimalType, `"\u00ff\u007f"`, `"\u0000\u00ff\u007f"`},
		{"numeric(10,2)", "0.05", decimalType, `"\u0005"`, `"\u0032"`},
		{"numeric", "1.50", `"string"`, `"1.50"`, `"1.5"`},
		{"numeric(50,1)", "1.2", `"string"`, `"1.2"`, `"1.21"`},
		{"money", "1234.5", `"string"`, `"1234.50"`, `"$1,234.50"`},
		{"timestamptz", "2024-03-10 13:34:56.1+01", zonedType, `"2024-03-10T12:34:56.100000Z"`, `"2024-03-10T12:34:56.100001Z"`},
		{"timestamptz", "0044-03-15 12:00Z BC", zonedType, `"-0043-03-15T12:00:00.000000Z"`, `"-0044-03-15T12:00:00.000000Z"`},
		{"timestamptz", "0001-01-01 00:00Z BC", zonedType, `"0000-01-01T00:00:00.000000Z"`, `"0001-01-01T00:00:00.000000Z"`},
		{"timestamptz", "12345-01-02 00:00Z", zonedType, `"+12345-01-02T00:00:00.000000Z"`, `"infinity"`},
		{"timestamptz", "1969-12-31 23:59:59.999999Z", microsType, `-1`, `0`},
		{"timestamp", "294247-01-10 04:00:54.775807", localType, `9223372036854775807`, `9223372036854775806`},
		{"timestamp", "0001-12-31 23:59:59.999999 BC", localType, `-62135596800000001`, `-62135596800000000`},
		{"timestamp", "infinity", localType, ``, `9223372036854775807`},
		{"date", "4713-01-01 BC", dateType, `-2440550`, `-2440549`},
		{"date", "5874897-12-31", dateType, `2145042905`, `2145042904`},
		{"time", "23:59:59.999999", timeType, `86399999999`, `86399999000`},
		{"uuid", "00000000-0000-0000-0000-00000000000a", `{"type": "string", "logicalType": "uuid"}`, `"00000000-0000-0000-0000-00000000000a"`, `"a"`},
		{"json", `{"a":  1}`, `"string"`, `"{\"a\":  1}"`, `"{\"a\": 1}"`},
		{"jsonb", `null`, `"string"`, `"null"`, `null`},
		{"interval", "1 month", `"string"`, `"P1M"`, `"P30D"`},
		{"text", "", `"string"`, `""`, `null`},
		{"text", `NULL`, `"string"`, `"NULL"`, `"\u0000"`},
		{"char(3)", "a", `"string"`, `"a  "`, `"a"`},
		{"bit(3)", "101", `"string"`, `"101"`, `"1011"`},
		{"short", "abc", `"string"`, `"abc"`, `"abcd"`},
		{"mood", "fine", `"string"`, `"fine"`, `"renamed"`},
		{"int[]", "{}", arrayOf(`"long"`), `[]`, `null`},
		{"real[]", "{0.1,NULL}", arrayOf(`"double"`), `[0.10000000149011612, null]`, `[0.1, null]`},
		{"date[]", "{1970-01-02}", arrayOf(dateType), `[1]`, `[1, null]`},
		{"text[]", `{"NULL","a\\\"b,}"}`, arrayOf(`"string"`), `["NULL", "a\\\"b,}"]`, `[null, "a\\\"b,}"]`},
		{"box[]", `{(1,1),(0,0);(2,2),(0,0)}`, arrayOf(`"string"`), `["(1,1),(0,0)", "(2,2),(0,0)"]`, `["(1,1),(0,0)"]`},

		{"numeric(10,2)", "NaN", decimalType, ``, `null`},
		{"real[]", "{{0.1},{2}}", arrayOf(`"double"`), ``, `[0.10000000149011612, 2]`},
		{"int[]", "[0:0]={1}", arrayOf(`"long"`), ``, `[1]`},
		{"date", "infinity", dateType, ``, `2932896`},
		{"time", "24:00:00", timeType, ``, `86399999999`},
	} {
		t.Run(c.column+" "+c.stored, func(t *testing.T) {
			t.Parallel()
			conn := connect(t, `SET extra_float_digits = 0; SET TimeZone = 'Asia/Tokyo';
				CREATE DOMAIN three AS varchar(3); CREATE DOMAIN short AS three; CREATE TYPE mood AS ENUM ('fine');
				CREATE TABLE t (v `+c.column+`); INSERT INTO t VALUES ('`+c.stored+`')`)
			if c.right == "" { // only a marker can make this value right
				c.right = c.wrong + `}, "exact": {"v": "` + c.stored + `"`
			}
			topic := newTopic(t, 1, nil)
			for _, value := range []string{c.right, c.wrong} {
				topic.send(&kgo.Record{Value: envelope(t, `{"name": "v", "type": ["null", `+c.avroType+`]}`, `"op": "r", "after": {"v": `+value+`}`)})
			}
			events := topic.read()
			require.Empty(t, compare(t, conn, events[:1]))
			require.NotEmpty(t, compare(t, conn, events[1:]))
		})
	}
}

func TestKeysHoldInfinityAndMidnightAsExtremes(t *testing.T) {
	fields := `{"name": "d", "type": ` + dateType + `}, {"name": "s", "type": ` + localType + `}, {"name": "t", "type": ` + timeType + `}`
	topic := newTopic(t, 1, nil)
	topic.send(&kgo.Record{
		Key:     encode(t, recordSchema("Key", fields), `{"d": -2147483648, "s": 9223372036854775807, "t": 86400000000}`),
		Headers: headers("pgcdc.position", "0/1:0"),
	})
	require.Equal(t, audit.Row{"d": "-infinity", "s": "infinity", "t": "24:00:00"}, topic.read()[0].Key)
}

func TestCompareReadsFloatsThatAreNotNumbers(t *testing.T) {
	conn := connect(t, `CREATE TABLE t AS SELECT '{Infinity,-Infinity,NaN,-0}'::real[] n`)
	row := func(values ...any) []audit.Event { return []audit.Event{keyless("r", nil, audit.Row{"n": values})} }
	require.Empty(t, compare(t, conn, row(math.Inf(1), math.Inf(-1), math.NaN(), math.Copysign(0, -1))))
	require.NotEmpty(t, compare(t, conn, row(math.Inf(1), math.Inf(-1), math.NaN(), 0.0)))
}

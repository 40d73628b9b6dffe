//go:build interop

package interop

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/testbed"
)

func connectsJSON(schemas string) map[string]string {
	const converter = "org.apache.kafka.connect.json.JsonConverter"
	return map[string]string{"key.converter": converter, "value.converter": converter, "key.converter.schemas.enable": schemas, "value.converter.schemas.enable": schemas}
}

var withSchemas = connectsJSON("true")

func with(settings map[string]string, pairs ...string) map[string]string {
	settings = maps.Clone(settings)
	for pair := range slices.Chunk(pairs, 2) {
		settings[pair[0]] = pair[1]
	}
	return settings
}

// Under types: debezium, a consumer gets from either connector the same keys and values, but for those that the docs list.
func TestConsumersOfDebezium(t *testing.T) {
	plain, found := connectsJSON("false"), map[string]bool{}
	for _, c := range []struct {
		name, ours string
		theirs     map[string]string
	}{
		{"JSON", `encoding: json`, plain},
		{"JSON with schemas", `encoding: json-with-schema`, withSchemas},
		{"flat", `encoding: json, format: flat, flat: {deletes: rewrite, fields: [op, table, source.schema]}, tombstones: false`, with(plain,
			"transforms", "flat,moved", "transforms.flat.type", "io.debezium.transforms.ExtractNewRecordState",
			"transforms.flat.delete.tombstone.handling.mode", "rewrite", "transforms.flat.add.fields", "op,table,source.schema")},
		{"strings", `encoding: json, decimals: string`, with(plain, "decimal.handling.mode", "string")},
		{"doubles", `encoding: json, decimals: double`, with(plain, "decimal.handling.mode", "double")},
		{"Avro", `encoding: avro`, map[string]string{}},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := sideBySide{source: newSource(t, append(typeLines(t, "values-more.txt"),
				"gis.geometry: SRID=4326;POINT(1 2) | LINESTRING(0 0,1 1)", "gis.geography: POINT(1 2)")...).withPagila(), found: found}
			s.run(c.ours, c.theirs)
		})
	}
	var listed []string
	for _, cells := range tableRows(section(t, "docs/debezium.md", "Where values differ")) {
		listed = append(listed, codeSpans(cells[0])...)
	}
	require.ElementsMatch(t, listed, slices.Collect(maps.Keys(found)), "list A is in the docs, and list B was seen")
}

// sideBySide collects the samples, and other columns, whose values differ.
type sideBySide struct {
	*source
	found map[string]bool
	// debezium is set if the records are Avro.
	debezium *wire
}

func (s *sideBySide) run(ours string, theirs map[string]string) {
	s.SQL(`CREATE TABLE keyed (a text, b serial, c uuid DEFAULT gen_random_uuid(), d numeric(5, 2), e timestamptz DEFAULT now(), f float8, g date, h mood, i bytea, j timestamp(3),
		required int NOT NULL, named text NOT NULL, moment timestamptz NOT NULL, amount numeric NOT NULL, PRIMARY KEY (a, b, c, d, e, f, g, h, i, j))`)
	s.tables = append(s.tables, "keyed")
	s.Configure("{types: debezium, " + ours + "}").Start().Sync()
	// The prefix is in the names of the schemas, and so in a key's bytes.
	settings := with(map[string]string{"transforms": "moved"}, "topic.prefix", s.Name, "transforms.moved.type", "org.apache.kafka.connect.transforms.RegexRouter",
		"transforms.moved.regex", `[^.]*\.(.*)`, "transforms.moved.replacement", "old.$1", "publish.via.partition.root", "true", "table.exclude.list", `public\.(readings_.*|payment_p.*)`)
	maps.Copy(settings, theirs)
	s.deleteTopics("old.")
	debezium, catchUp, _ := s.startDebezium(settings)
	if theirs["value.converter"] == "" {
		s.debezium = &debezium
	}
	s.SQL(`INSERT INTO keyed VALUES (E'<é\u2028😀\x1f\x7f\t/"', DEFAULT, DEFAULT, 1.5, DEFAULT, 1e7, '2024-02-29', 'sad', '\xff', '2024-03-10 12:00:00.5', 1, 'a', now(), 1.5); DELETE FROM keyed`)
	s.change(func() { s.Sync(); catchUp() })
	for _, table := range s.tables {
		if table != "orders" || s.debezium == nil { // no one schema reads it through its migrations
			s.compare(table)
		}
	}
}

func (s *source) deleteTopics(prefix string) {
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Kafka.Brokers()...))
	require.NoError(s.T, err)
	defer client.Close()
	s.Await("the topics of an earlier test are gone", func() bool {
		topics, err := kadm.NewClient(client).ListTopics(s.T.Context())
		require.NoError(s.T, err)
		names := slices.DeleteFunc(topics.Names(), func(name string) bool { return !strings.HasPrefix(name, prefix) })
		_, err = kadm.NewClient(client).DeleteTopics(s.T.Context(), names...)
		return len(names) == 0 && err == nil
	})
}

// shown is a record as a consumer has it.
type shown struct {
	op             string
	images, schema map[string]object
}

// compare holds each of Debezium's records against ours for the same key. pgcdc alone publishes
// a TRUNCATE, and copies after a migration.
func (s *sideBySide) compare(table string) {
	theirs, ours := s.read(table, true, "old.public."+table), s.read(table, false, s.Table("public."+table).Topics()...)
	require.NotEmpty(s.T, theirs, table)
	require.ElementsMatch(s.T, slices.Collect(maps.Keys(theirs)), slices.Collect(maps.Keys(ours)), table)
	for key, rest := range theirs {
		for i, record := range ours[key] {
			if len(rest) > 0 && rest[0].op == record.op && (record.op != "r" || i == 0) {
				s.compareRecords(table, rest[0], record)
				rest = rest[1:]
			} else {
				require.Contains(s.T, []string{"orders", "emptied", "film_category"}, table, "a record %s that only pgcdc has", record.op)
			}
		}
		require.Empty(s.T, rest, "%s %s: records that only Debezium has", table, key)
	}
}

func (s *sideBySide) compareRecords(table string, theirs, ours shown) {
	for image, row := range theirs.images {
		require.Equal(s.T, row == nil, ours.images[image] == nil, "%s of %s in %s", image, ours.op, table)
		for column, value := range row {
			what := table + "." + column
			if id, _ := strconv.Atoi(fmt.Sprint(row["id"])); table == everyType && id >= 0 {
				what = s.samples[id].String()
			}
			got, has := ours.images[image][column]
			if !has || !sameValue(value, got) || !assert.ObjectsAreEqual(theirs.schema[column], ours.schema[column]) && value != nil {
				s.T.Logf("%s: %.200s %v in Debezium, %.200s %v in pgcdc", what, show(value), theirs.schema[column], show(got), ours.schema[column])
				s.found[what] = true
			}
		}
	}
}

// sameValue goes by a float's value, since Java prints some with other digits, such as the least real.
func sameValue(theirs, ours any) bool {
	a, aIsNumber := theirs.(json.Number)
	b, bIsNumber := ours.(json.Number)
	if !aIsNumber || !bIsNumber || !strings.Contains(string(a), ".") {
		return assert.ObjectsAreEqual(theirs, ours)
	}
	x, _ := a.Float64()
	y, _ := b.Float64()
	return x == y || a == "1.4E-45" && float32(x) == float32(y)
}

// read gives a table's records by their keys' bytes, less the id of an Avro schema.
func (s *sideBySide) read(table string, theirs bool, topics ...string) map[string][]shown {
	byKey := map[string][]shown{}
	for _, topic := range topics {
		records := s.Records(topic)
		if s.debezium != nil {
			records = slices.DeleteFunc(records, func(r *kgo.Record) bool { return r.Value == nil })
			s.readWithJava(table, theirs, records)
		}
		for _, r := range records {
			byKey[string(r.Key)] = append(byKey[string(r.Key)], s.show(r.Value))
		}
	}
	return byKey
}

func (s *sideBySide) show(text []byte) shown {
	if text == nil {
		return shown{op: "tombstone"}
	}
	value, record := parseJSON[object](s.Rig, text), shown{schema: map[string]object{}}
	if schema, wrapped := value["schema"].(object); wrapped {
		value = value["payload"].(object)
		for _, f := range schema["fields"].([]any)[1].(object)["fields"].([]any) {
			field := f.(object)
			delete(field, "optional") // only a key's are required, and none has a default
			delete(field, "default")
			if items, isArray := field["items"].(object); isArray {
				delete(items, "optional")
			}
			record.schema[field["field"].(string)] = field
		}
	}
	if op, flat := value["__op"].(string); flat {
		return shown{op: op, images: map[string]object{"row": value}}
	}
	record.op, record.images = value["op"].(string), map[string]object{}
	for _, image := range []string{"before", "after"} {
		if record.images[image], _ = value[image].(object); s.debezium != nil {
			record.images[image], _ = branch(value[image]).(object)
		}
	}
	return record
}

// readWithJava replaces each value with the JSON of what Java's reader makes of it under Debezium's schema.
func (s *sideBySide) readWithJava(table string, theirs bool, records []*kgo.Record) {
	schemaOf := func(w wire, r *kgo.Record) []byte {
		text, err := json.Marshal(w.whole(fmt.Sprintf("/ids/contentIds/%d", binary.BigEndian.Uint32(r.Value[1:]))))
		require.NoError(s.T, err)
		return text
	}
	reader := schemaOf(*s.debezium, s.Records("old.public." + table)[0])
	writer := reader
	if !theirs {
		writer = schemaOf(newWire(s.T, s.Name, s.Kafka.Brokers(), s.Listen), records[0])
	}
	// An Avro file is its schema, and blocks of values.
	sized := func(dst, data []byte) []byte { return append(binary.AppendVarint(dst, int64(len(data))), data...) }
	sync := make([]byte, 16)
	file := slices.Concat(sized(sized([]byte("Obj\x01\x02"), []byte("avro.schema")), writer), []byte{0}, sync)
	for _, r := range records {
		require.Equal(s.T, records[0].Value[:5], r.Value[:5], "%s has one schema", table)
		file = append(sized(binary.AppendVarint(file, 1), r.Value[5:]), sync...)
	}
	path := filepath.Join(s.T.TempDir(), "reader.avsc")
	require.NoError(s.T, os.WriteFile(path, reader, 0o600))
	java, err := testbed.Java()
	require.NoError(s.T, err)
	jars, err := testbed.FetchJars("avro-tools-1.12.0", "org.apache.avro:avro-tools:1.12.0 *")
	require.NoError(s.T, err)
	var complaints bytes.Buffer
	cmd := exec.CommandContext(s.T.Context(), java, "-Dfile.encoding=UTF-8", "-cp", filepath.Join(jars, "*"), "org.apache.avro.tool.Main", "tojson", "--reader-schema-file", path, "-")
	cmd.Stdin, cmd.Stderr = bytes.NewReader(file), &complaints
	output, err := cmd.Output()
	require.NoError(s.T, err, "%s: %s", table, &complaints)
	lines := bytes.Split(bytes.TrimSpace(output), []byte("\n"))
	require.Len(s.T, lines, len(records))
	for i, r := range records {
		r.Key, r.Value = r.Key[5:], lines[i]
	}
}

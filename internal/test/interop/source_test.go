//go:build interop

package interop

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
	"pgcdc/record"
)

func TestMain(m *testing.M) { rig.Main(m) }

// everyType has a column for each type of testdata/values.txt, and a row for each value.
const everyType = "every_type"

// source is the database that all consumers are given, and what happens to it.
type source struct {
	*rig.Rig
	tables  []string
	types   map[string]string // of everyType, by column
	samples []sample          // its rows, by id
}

type sample struct{ column, typeName, value string }

// String is the value as the docs name it.
func (s sample) String() string { return s.typeName + ": " + s.value }

// newSource makes the tables, with the rows that are there before anything is published.
func newSource(t *testing.T, moreTypes ...string) *source {
	s := &source{Rig: rig.New(t).Set("partitions", "2"), tables: []string{everyType, "orders", "emptied", "readings"}, types: map[string]string{}}
	s.createEveryType(moreTypes)
	s.SQL(`CREATE TABLE orders (id int PRIMARY KEY, quantity int, total numeric(8, 2), note text, obsolete text, document text);
		ALTER TABLE orders ALTER document SET STORAGE EXTERNAL;
		INSERT INTO orders SELECT g, g, g / 4.0, 'note ' || g, 'old', repeat('large ', 500) FROM generate_series(1, 20) g;
		CREATE TABLE emptied (id int PRIMARY KEY, n int); ALTER TABLE emptied REPLICA IDENTITY FULL;
		INSERT INTO emptied SELECT g, g FROM generate_series(1, 20) g;
		CREATE TABLE readings (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
		CREATE TABLE readings_low PARTITION OF readings FOR VALUES FROM (0) TO (10); CREATE TABLE readings_rest PARTITION OF readings DEFAULT;
		INSERT INTO readings VALUES (1, 1), (2, 2), (11, 11)`)
	return s
}

// withPagila adds the sample database, if PAGILA_DIR is set.
func (s *source) withPagila() *source {
	if os.Getenv("PAGILA_DIR") != "" {
		LoadPagila(s.Rig, "schema")
		LoadPagila(s.Rig, "data")
		s.tables = append(s.tables, PagilaTables...)
	}
	return s
}

func typeLines(t testing.TB, file string) []string {
	return strings.Split(strings.TrimSpace(readFile(t, "testdata/"+file)), "\n")[1:]
}

func (s *source) createEveryType(lines []string) {
	s.Admin(`CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE EXTENSION citext`)
	if slices.ContainsFunc(lines, func(line string) bool { return strings.HasPrefix(line, "gis.") }) {
		require.NoError(s.T, testbed.InstallPostGIS())
		s.Admin(`CREATE SCHEMA gis; GRANT USAGE ON SCHEMA gis TO public; CREATE EXTENSION postgis SCHEMA gis`)
	}
	s.SQL(`CREATE TYPE mood AS ENUM ('sad', 'c d'); CREATE DOMAIN price AS numeric(6, 2); CREATE DOMAIN integers AS int[];
		CREATE TYPE pair AS (a int, b text); CREATE DOMAIN labels AS hstore; CREATE TABLE every_type (id int PRIMARY KEY, n int)`)
	for i, line := range append(typeLines(s.T, "values.txt"), lines...) {
		column := fmt.Sprintf("c%d", i)
		typeName, values, _ := strings.Cut(line, ": ")
		s.types[column] = typeName
		s.SQL(fmt.Sprintf(`ALTER TABLE every_type ADD %s %s`, column, typeName))
		for value := range strings.SplitSeq(values, " | ") {
			s.samples = append(s.samples, sample{column, typeName, value})
		}
	}
}

// change writes to the tables and migrates them, calling settle between the steps.
func (s *source) change(settle func()) {
	for id, sample := range s.samples {
		s.SQL(fmt.Sprintf(`INSERT INTO every_type (id, %s) VALUES (%d, '%s')`, sample.column, id, sample.value))
	}
	s.SQL(`UPDATE every_type SET n = id`, `INSERT INTO every_type (id) VALUES (-1)`, `DELETE FROM every_type WHERE id = -1`,
		`UPDATE orders SET quantity = 0 WHERE id <= 5`, `DELETE FROM orders WHERE id = 6`, `UPDATE orders SET id = 107 WHERE id = 7`,
		`UPDATE readings SET id = 12 WHERE id = 2`, `UPDATE emptied SET n = 0 WHERE id = 1`, `DELETE FROM emptied WHERE id = 2`, `TRUNCATE emptied; INSERT INTO emptied VALUES (3, 30), (40, 40)`)
	if slices.Contains(s.tables, "film") {
		s.SQL(`UPDATE film SET rental_rate = rental_rate + 1 WHERE film_id % 10 = 0`, `DELETE FROM payment WHERE payment_id % 100 = 0`,
			`UPDATE payment SET payment_date = payment_date + interval '1 month' WHERE payment_date < '2022-01-25'`,
			`TRUNCATE film_category; INSERT INTO film_category VALUES (1, 1)`)
	}
	for i, migration := range []string{
		`ADD region text DEFAULT 'north'`, `ALTER quantity TYPE bigint`, `RENAME note TO remark`, `DROP obsolete`,
	} {
		settle()
		s.SQL(`ALTER TABLE orders `+migration, fmt.Sprintf(`INSERT INTO orders (id, quantity) VALUES (%d, 1)`, 200+i))
	}
	s.SQL(`UPDATE orders SET quantity = 5000000000 WHERE id = 200`)
	settle()
}

func (s *source) topic(table string) string {
	return s.Table(record.Table{Schema: "public", Name: table}.String()).History.Latest().Topic
}

// columnTypes names the type of each column of a table, or its base type.
func (s *source) columnTypes(table string) map[string]string {
	return rig.Query[map[string]string](s.Rig, `
		SELECT json_object_agg(attname, CASE typtype WHEN 'd' THEN format_type(typbasetype, typtypmod) ELSE format_type(atttypid, atttypmod) END)
		FROM pg_attribute JOIN pg_type ON oid = atttypid WHERE attrelid = $1::text::regclass AND attnum > 0 AND NOT attisdropped`, quoted(table))
}

func quoted(name string) string { return pgx.Identifier{name}.Sanitize() }

// recipe returns a file of examples/ with its placeholders replaced, each of which must be there.
func recipe(t testing.TB, name string, replacements ...string) string {
	text := readFile(t, "examples/"+name)
	for pair := range slices.Chunk(replacements, 2) {
		require.Contains(t, text, pair[0])
	}
	return strings.NewReplacer(replacements...).Replace(text)
}

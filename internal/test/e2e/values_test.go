package e2e_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

// fillValues makes table t with a column for each type of testdata, and returns the INSERTs of its values.
func fillValues(t *testing.T, r *rig.Rig, files ...string) (inserts []string) {
	var lines []string
	for _, file := range append(files, "values.txt") {
		text, err := os.ReadFile("../../../testdata/" + file)
		require.NoError(t, err)
		lines = append(lines, strings.Split(strings.TrimSpace(string(text)), "\n")[1:]...)
	}
	r.Admin(`CREATE EXTENSION hstore; CREATE EXTENSION ltree; CREATE EXTENSION citext`)
	if r.Postgres.Version() >= 15 {
		lines = append(lines, "numeric(3,-2): 12300 | -100", "numeric(2,4): 0.0099")
	}
	if testbed.HasPostGIS() {
		require.NoError(t, testbed.InstallPostGIS())
		r.Admin(`CREATE SCHEMA gis; GRANT USAGE ON SCHEMA gis TO public; CREATE EXTENSION postgis SCHEMA gis`)
		lines = append(lines, "gis.geometry: SRID=4326;POINT(1 2)")
	}
	r.SQL(`CREATE TYPE mood AS ENUM ('sad', 'c d'); CREATE DOMAIN price AS numeric(6, 2); CREATE DOMAIN integers AS int[];
		CREATE TYPE pair AS (a int, b text); CREATE DOMAIN labels AS hstore; CREATE TABLE t (id serial PRIMARY KEY)`)
	for i, line := range lines {
		typeName, values, _ := strings.Cut(line, ": ")
		r.SQL(fmt.Sprintf(`ALTER TABLE t ADD c%d %s`, i, typeName))
		for value := range strings.SplitSeq(values, " | ") {
			inserts = append(inserts, fmt.Sprintf(`INSERT INTO t (c%d) VALUES ('%s')`, i, value))
		}
	}
	return inserts
}

func TestValues(t *testing.T) {
	t.Parallel()
	for _, settings := range [][2]string{{"timestamptz", "string"}, {"timestamptz", "micros"}, {"format", "flat"}, {"encoding", "json"}} {
		t.Run(settings[1], func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).Set(settings[0], settings[1])
			inserts := fillValues(t, r)
			r.SQL(`ALTER TABLE t ADD twice int GENERATED ALWAYS AS (2 * id) STORED`)
			// None of the server's own ways of printing may show.
			r.Admin(fmt.Sprintf(`ALTER DATABASE %[1]s SET DateStyle = 'German'; ALTER DATABASE %[1]s SET TimeZone = 'Asia/Kolkata';
				ALTER DATABASE %[1]s SET bytea_output = escape; ALTER DATABASE %[1]s SET extra_float_digits = -3`, r.Name))
			streamed := r.Start().SQL(inserts...).Sync().Equal("public.t")
			require.Len(t, streamed, len(inserts))

			r.Run("snapshot", "t")
			both := r.Sync().Equal("public.t")
			require.Len(t, both, 2*len(inserts))
			for i, e := range streamed {
				copied := both[len(inserts)+i]
				require.Equal(t, e.RawKey, copied.RawKey)
				require.Equal(t, fmt.Sprint(e.SchemaID, e.After, e.Exact), fmt.Sprint(copied.SchemaID, copied.After, copied.Exact), inserts[i])
			}
		})
	}
}

// Each kind of key is paged through, read by key for a large value, and deleted from its bytes.
func TestKindsOfKey(t *testing.T) {
	t.Parallel()
	keys := map[string]string{
		`text COLLATE "und-x-icu"`: `(ARRAY['a', 'B', 'é', '"', ' ', '\'])[g % 6 + 1] || g`,
		`grade`:                    `g::text::number`,
		`uuid`:                     `md5(g::text)::uuid`,
		`citext`:                   `(ARRAY['a', 'B'])[g % 2 + 1] || g`,
		`numeric(10, 2)`:           `g / 7.0 - 9`,
		`real`:                     `g / 7.0`,
		`money`:                    `(g * 1000.5)::money`,
		`char(8)`:                  `g`,
		`bytea`:                    `int4send(g * 100003)`,
		`int[]`:                    `ARRAY[g % 3, NULL, g]`,
		`date`:                     `CASE g WHEN 1 THEN 'infinity' WHEN 2 THEN '9999-12-31' ELSE '0001-03-01'::date - g END`,
		`timestamp`:                `CASE g WHEN 1 THEN '-infinity' WHEN 2 THEN '0001-01-02' ELSE now()::timestamp - g * interval '10 year' END`,
		`timestamptz`:              `CASE g WHEN 1 THEN 'infinity' ELSE now() - g * interval '10 year' END`,
		`time`:                     `CASE g WHEN 1 THEN '24:00' WHEN 2 THEN '23:59:59.999999' ELSE '00:00'::time + g * interval '1.5 s' END`,
	}
	r := rig.New(t).Admin(`CREATE EXTENSION citext`).SQL(`DO $$ BEGIN EXECUTE format('CREATE TYPE number AS ENUM (%s)',
		(SELECT string_agg(quote_literal(g), ', ') FROM generate_series(330, 1, -1) g)); END $$`, `CREATE DOMAIN grade AS number`)
	var tables []string
	for typeName, value := range keys {
		table := fmt.Sprintf("public.t%d", len(tables))
		tables = append(tables, table)
		r.SQL(fmt.Sprintf(`CREATE TABLE %[1]s (k %[2]s, part bool, n int, v text, PRIMARY KEY (part, k)); ALTER TABLE %[1]s ALTER v SET STORAGE EXTERNAL;
			INSERT INTO %[1]s SELECT %[3]s, g > 200, g, repeat('v', CASE WHEN g < 5 THEN 3000 ELSE 1 END) FROM generate_series(1, 330) g`, table, typeName, value))
	}
	r.Start().Sync().SQL(`UPDATE ` + strings.Join(tables, ` SET n = 0 WHERE n < 5; UPDATE `) + ` SET n = 0 WHERE n < 5`).Sync()
	for _, table := range tables {
		require.Len(t, r.Equal(table), 334, table)
	}
	r.SQL(`TRUNCATE ` + strings.Join(tables, ", ")).Sync()
	for _, table := range tables {
		require.Len(t, r.Equal(table), 334+2*330, table)
	}
}

func TestKeyThatCannotBeKeptDistinct(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(`CREATE TABLE t (k numeric(5, 2) PRIMARY KEY)`).Start().SQL(`INSERT INTO t VALUES (1), ('NaN')`)
	log := r.Exits(1)
	require.Contains(t, log, `table public.t at `)
	require.Contains(t, log, `key column "k": the value "NaN" cannot be kept distinct`)

	// The error's own advice gets past it.
	r.Set("exclude", "t").Start().Sync().Stop().SQL(`UPDATE t SET k = 2 WHERE k = 'NaN'`)
	r.Set("exclude", "none").Start().Sync().Equal("public.t")
}

func TestOtherEncodings(t *testing.T) {
	t.Parallel()
	latin := rig.On(t, rig.OwnPostgres(t, testbed.PostgresOptions{InitArgs: []string{"--encoding=LATIN1"}}), nil)
	latin.SQL(createT, `INSERT INTO t VALUES (1, 1, E'caf\xe9')`).Start().Sync().SQL(`INSERT INTO t VALUES (2, 2, E'caf\xe9')`).Sync()
	require.Equal(t, []string{"r v1 id=1 n=1 v=café", "c v1 id=2 n=2 v=café"}, latin.Lines("public.t"))

	ascii := rig.On(t, rig.OwnPostgres(t, testbed.PostgresOptions{InitArgs: []string{"--encoding=SQL_ASCII"}}), nil)
	require.Contains(t, ascii.SQL(createT).Launch().Exits(1), "SQL_ASCII")
	require.Zero(t, rig.Query[int](ascii, `SELECT count(*) FROM pg_replication_slots`))
}

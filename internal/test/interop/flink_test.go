//go:build interop

package interop

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
	"pgcdc/internal/test/testbed/audit"
)

const flinkVersion = "2.0.0"

// flinkConfig runs each job to its end inside the SQL client. The session's zone must change nothing.
const flinkConfig = `
execution.target: local
execution.attached: true
parallelism.default: 1
table.dml-sync: true
table.local-time-zone: Asia/Kolkata
rest.bind-address: 127.0.0.1
jobmanager.bind-host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1
sql-gateway.endpoint.rest.bind-address: 127.0.0.1
`

func TestFlink(t *testing.T) {
	s := published(t)
	s.runFlink(s.tables...)
	s.judge(consumer{heading: "Flink SQL", ignoresExact: true, rows: s.flinkRows})
}

// The printed SQL has other forms for flat rows, logs of events, odd names and instants as numbers.
func TestFlinkOtherLayouts(t *testing.T) {
	const columns = `n numeric(5, 2), at timestamptz, local timestamp, clock time`
	const values = `1.5, '1969-12-31 23:59:58.123456Z', '2024-03-10 02:30:00.123456', '12:34:56.000001'`
	s := &source{Rig: rig.New(t).Set("timestamptz", "micros").Configure(`table: {public.flat: {format: flat}}`)}
	s.SQL(`CREATE TABLE flat (id int PRIMARY KEY, ` + columns + `); CREATE TABLE log (id int, ` + columns + `); ALTER TABLE log REPLICA IDENTITY FULL;
		CREATE TABLE "Odd name" (id int, ` + columns + `, "select" text, "größe €" int, key_id int, PRIMARY KEY (id, local))`).Start().Sync()
	tables := []string{"flat", "log", "Odd name"}
	for _, table := range tables {
		s.SQL(fmt.Sprintf(`INSERT INTO %s SELECT g, %s FROM generate_series(1, 3) g; DELETE FROM %[1]s WHERE id = 1`, quoted(table), values))
	}
	s.SQL(`ALTER TABLE "Odd name" RENAME id TO number; UPDATE "Odd name" SET "select" = 'a', "größe €" = 1, key_id = 2`).Sync()
	s.runFlink(tables...)

	require.Empty(t, s.differences("flat", s.flinkRows("flat")))
	require.Empty(t, s.differences("Odd name", s.flinkRows("Odd name")))
	var log []string
	for _, row := range s.flinkView("log") {
		if row["op"] != "t" {
			log = append(log, fmt.Sprintf("%s %s %s %s %s", row["op"], row["id"], row["at"], row["local"], row["clock"]))
		}
	}
	const times = " 1969-12-31 23:59:58.124Z 2024-03-10 02:30:00.123 12:34:56" // each is cut towards 1970
	require.ElementsMatch(t, []string{"c 1" + times, "c 2" + times, "c 3" + times, "d 1" + times}, log)
}

// The table is declared as it would be for Debezium.
func TestFlinkReadsDebeziumJSON(t *testing.T) {
	s := &source{Rig: rig.New(t).Set("types", "debezium").Set("decimals", "string").Set("encoding", "json").Configure(`table: {wrapped: {encoding: json-with-schema}}`)}
	tables, script := []string{"plain", "wrapped"}, ""
	for _, table := range tables {
		s.SQL(strings.ReplaceAll(`CREATE TABLE $t (id int PRIMARY KEY, n smallint NOT NULL, total numeric(8, 2), note text, paid bool, weight float8); ALTER TABLE $t REPLICA IDENTITY FULL;
			INSERT INTO $t SELECT g, g, g / 4.0, 'größe 😀 "' || g, g % 2 = 0, g * 1e7 FROM generate_series(1, 9) g`, "$t", table))
	}
	s.Start().Sync()
	for _, table := range tables {
		s.SQL(strings.ReplaceAll(`TRUNCATE $t; INSERT INTO $t SELECT g, g, g / 8.0, 'größe 😀 "' || g, NULL, g * 1e7 FROM generate_series(5, 15) g;
			UPDATE $t SET n = 0, note = NULL WHERE id < 8; DELETE FROM $t WHERE id = 9; UPDATE $t SET id = 100 WHERE id = 10`, "$t", table)).Sync()
		script += recipe(t, "flink/debezium-json.sql", "shop.public.orders", s.topic(table), "orders", table, "broker1:9092", s.Kafka.Brokers()[0], "'false'", fmt.Sprintf("'%t'", table == "wrapped"))
		script += strings.ReplaceAll(s.flinkCopy(table), table+"_topic", table)
	}
	require.NotContains(t, sqlClient(t, script), "[ERROR]")
	for _, table := range tables {
		require.Empty(t, s.differences(table, s.flinkView(table)))
	}
}

func TestFlinkOtherStyles(t *testing.T) {
	s := &source{Rig: rig.New(t).Configure(`table: {json: {encoding: json}, narrow: {types: debezium}, rewritten: {format: flat, flat: {deletes: rewrite, fields: [op]}, tombstones: false}}`)}
	tables := []string{"json", "narrow", "rewritten"}
	for _, table := range tables {
		s.SQL(`CREATE TABLE ` + table + ` (id int PRIMARY KEY, "a b" numeric(5, 2), n smallint, at timestamptz, tags text[])`)
	}
	s.Start().Sync()
	for _, table := range tables {
		s.SQL(fmt.Sprintf(`INSERT INTO %s SELECT g, 1.5, g, now(), '{a}' FROM generate_series(1, 3) g; DELETE FROM %[1]s WHERE id = 1`, table))
	}
	s.Sync()
	s.runFlink(tables...)
	for _, table := range tables {
		require.Empty(t, s.differences(table, s.flinkRows(table)), table)
	}
}

func (s *source) flinkTopic(table string) string { return "flink." + s.topic(table) }

// runFlink has Flink's SQL client declare the tables as pgcdc prints them, and copy each by the recipe.
func (s *source) runFlink(tables ...string) {
	// The printed SQL leaves credentials to its user, so Flink gets the listener that needs none.
	for key := range s.Kafka.Settings() {
		s.Set(key, "")
	}
	s.Set("kafka", s.Kafka.Brokers()[0])
	script := ""
	for _, table := range tables {
		script += s.Run("schema", "show", quoted(table), "--as", "flink", "--listen", s.Listen) + s.flinkCopy(table)
	}
	require.NotContains(s.T, sqlClient(s.T, script), "[ERROR]")
}

// flinkCopy makes a topic, and returns the SQL that copies a table there.
func (s *source) flinkCopy(table string) string {
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Kafka.Brokers()...))
	require.NoError(s.T, err)
	defer client.Close()
	_, err = kadm.NewClient(client).CreateTopic(s.T.Context(), 1, 1, nil, s.flinkTopic(table))
	require.NoError(s.T, err)
	return recipe(s.T, "flink/copy.sql", "flink.orders", s.flinkTopic(table), "orders", table, "broker1:9092", s.Kafka.Brokers()[0])
}

func sqlClient(t testing.TB, script string) (log string) {
	java, err := testbed.Java()
	require.NoError(t, err)
	artifacts := []string{
		"org.apache.flink:flink-sql-connector-kafka:4.0.1-2.0 *", "org.slf4j:slf4j-simple:1.7.36",
		"org.apache.flink:flink-python:" + flinkVersion + " *", // the client does not start without it
	}
	for _, name := range []string{
		"clients", "sql-client", "sql-gateway", "table-api-java", "table-planner-loader", "table-runtime",
		"connector-base", "connector-files", "json", "sql-avro-confluent-registry",
	} {
		artifacts = append(artifacts, "org.apache.flink:flink-"+name+":"+flinkVersion)
	}
	jars, err := testbed.FetchJars("flink-"+flinkVersion, artifacts...)
	require.NoError(t, err)

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(flinkConfig), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "script.sql"), []byte(script), 0o600))
	process, err := testbed.StartProcess(java, []string{
		"-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8",
		"--add-opens=java.base/java.util=ALL-UNNAMED", "--add-opens=java.base/java.lang=ALL-UNNAMED",
		"-Djava.io.tmpdir=" + dir, "-Duser.home=" + dir, "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", filepath.Join(jars, "*"), "org.apache.flink.table.client.SqlClient", "--file", filepath.Join(dir, "script.sql"),
	}, "FLINK_CONF_DIR="+dir)
	require.NoError(t, err)
	defer process.Kill()
	status, err := process.Wait(3 * rig.Patience)
	require.NoError(t, err)
	require.Zero(t, status, process.Log())
	return process.Log()
}

// flinkView folds the changes that Flink wrote of a view. Each retraction must name a row that is there.
func (s *source) flinkView(table string) []audit.Row {
	rows := map[string]audit.Row{}
	for _, record := range s.Records(s.flinkTopic(table)) {
		change := parseJSON[struct {
			Op            string
			Before, After json.RawMessage
		}](s.Rig, record.Value)
		if change.Op == "d" {
			require.NotNil(s.T, rows[string(change.Before)], "%s", record.Value)
			delete(rows, string(change.Before))
		} else {
			rows[string(change.After)] = parseJSON[audit.Row](s.Rig, change.After)
		}
	}
	return slices.Collect(maps.Values(rows))
}

// flinkRows takes times from the view's columns of microseconds, and bytes from JSON's base64.
func (s *source) flinkRows(table string) []audit.Row {
	rows, types := s.flinkView(table), s.columnTypes(table)
	for _, row := range rows {
		for column, typeName := range types {
			if micros, ok := row[column+"_us"]; ok {
				row[column] = micros
			}
			if text, ok := row[column].(string); ok && typeName == "bytea" {
				var err error
				row[column], err = base64.StdEncoding.DecodeString(text)
				require.NoError(s.T, err)
			}
		}
	}
	return rows
}

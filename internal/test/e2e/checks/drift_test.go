package checks_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
)

func TestDriftOfTheSourceIsFoundByCheckAndByRun(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `
		CREATE TABLE listed (id int PRIMARY KEY, a int, b int, unlisted int); CREATE TABLE hidden (id int PRIMARY KEY, secret text);
		CREATE TABLE bound (id int PRIMARY KEY, n int NOT NULL, wide bigint); CREATE TABLE broken (id int PRIMARY KEY, n int)`)
	r.Set("drift_every", "500ms").Configure(`
table:
  listed: {columns: [id, a, b]}
  hidden: {exclude_columns: [secret]}
  bound: {contract: {fields: {n: {type: float64, required: true}, wide: {type: float64}}}}
  broken: {contract: {fields: {n: {type: int64}}}}
`).Start().Sync()
	assert.Empty(t, findings(r, 0))
	assert.Zero(t, r.Metric("pgcdc_drift_findings"))

	r.SQL(`ALTER TABLE listed ADD c int, DROP b; ALTER TABLE hidden DROP secret; ALTER TABLE bound ALTER n TYPE bigint, ALTER n DROP NOT NULL`).Sync()
	drift := []string{
		"warning projection: column c was added to public.listed, and is not captured",
		"warning projection: column b of public.listed is gone",
		"warning projection: column secret of public.hidden is gone",
		"warning contract: column n of public.bound was widened from integer to bigint…float64",
		"warning contract: column n of public.bound can now be NULL",
	}
	expect(t, findings(r, 0), drift...)
	r.AwaitRunning("the metric counts the findings", func() bool { return r.Metric("pgcdc_drift_findings") == float64(len(drift)) })
	r.AwaitLog("drift: column c was added to public.listed").Stop()

	r.SQL(`ALTER TABLE t ALTER n TYPE numeric(12,2); ALTER TABLE broken ALTER n TYPE text`)
	expect(t, findings(r, 1), append(drift,
		"error breaking: table public.t has a change that its topic cannot absorb…moves to topic "+r.Name+".public.t.v2",
		"error breaking: table public.broken ",
		"error contract: table public.broken no longer fits its contract",
	)...)
	r.Start()
}

func TestDriftOfAPostgresSinkComesWithTheStatementThatMendsIt(t *testing.T) {
	t.Parallel()
	r, warehouse := rig.New(t), rig.New(t)
	r.SQL(`CREATE TYPE mood AS ENUM ('fine', 'it''s bad'); CREATE DOMAIN code AS varchar(20);
		CREATE TABLE t (id bigint PRIMARY KEY, "Code" code, note text, total numeric(12,2), rate numeric(8,4), price numeric(8,2),
			n int, mood mood, at timestamptz, tags int[], roomy smallint NOT NULL, secret text, doc jsonb, ref uuid, times timestamptz[])`)
	warehouse.SQL(`CREATE TYPE feeling AS ENUM ('fine', 'other');
		CREATE TABLE copy (id int PRIMARY KEY, code varchar(10), note varchar(100), total numeric(10,2), rate numeric(10,2), price float8,
			n int NOT NULL, mood feeling, at timestamp, tags smallint[], roomy numeric(7,1) NOT NULL, secret text NOT NULL, size int,
			serial int GENERATED ALWAYS AS IDENTITY, loaded timestamptz NOT NULL DEFAULT now(), ref varchar(10), times timestamp[]);
		CREATE TABLE rekeyed (own int PRIMARY KEY, later date);
		INSERT INTO copy (id, n, roomy, secret, ref, at, times) VALUES (1, 1, 1, '', 'cut short', '2026-01-01', '{2026-01-01}')`)
	url := warehouse.URL()
	unreachable, err := testbed.StartProxy(r.Postgres.Addr())
	require.NoError(t, err)
	t.Cleanup(unreachable.Stop)
	unreachable.Cut()
	r.Set("drift_every", "500ms").Configure(fmt.Sprintf(`
table:
  t:
    exclude_columns: [secret]
    extract: {size: {column: doc, path: [size], type: int64}}
    sinks:
      - {postgres: %[1]q, table: copy}
      - {postgres: %[1]q, table: rekeyed}
      - {postgres: %[1]q, table: absent}
      - {postgres: "postgres://reader:hunter2@%[2]s/dw", table: copy}
`, url, unreachable.Addr())).Start().Sync()
	r.SQL(`ALTER TABLE t ADD later date`).Sync()

	unread := []string{"warning sink: sink absent at …cannot be read: no table matches", "warning sink: sink copy at " + unreachable.Addr() + "/dw cannot be read"}
	found := findings(r, 1)
	expect(t, found, append(unread,
		`error sink: column id of sink public.copy …is narrower => ALTER TABLE "public"."copy" ALTER COLUMN "id" TYPE bigint;`,
		"error sink: column code …is narrower…TYPE varchar(20);",
		"error sink: column note …is narrower…TYPE text;",
		"error sink: column total …is narrower…TYPE numeric(12,2);",
		"error sink: column rate …is narrower…TYPE numeric(8,4);",
		"error sink: column tags …is narrower…TYPE integer[];",
		"error sink: column size …is narrower…TYPE bigint;",
		"error sink: column price …stores a decimal as a float…TYPE numeric(8,2);",
		"error sink: column n …is NOT NULL…DROP NOT NULL;",
		"error sink: column mood …lacks the enum label…ALTER TYPE public.feeling ADD VALUE 'it''s bad';",
		"error sink: column at …stores an instant as a local time…TYPE timestamptz",
		"error sink: column times …stores an instant as a local time…TYPE timestamptz[]",
		"error sink: column ref …is narrower…TYPE text;",
		"error sink: …requires column own…=> give the sink the same primary key",
		"error sink: …requires column secret…DROP NOT NULL;",
		`warning sink: …lacks column later…ADD COLUMN "later" date;`,
	)...)
	for _, f := range found {
		if strings.Contains(f.Fix, "ALTER") {
			warehouse.SQL(`SET TimeZone = 'Asia/Tokyo'`, statements(f))
		}
	}
	assert.True(t, rig.Query[bool](warehouse, `SELECT at = '2026-01-01 00:00Z' AND times[1] = at FROM copy`))
	warehouse.SQL(`INSERT INTO copy (id, roomy, mood, ref) VALUES (5000000000, 1, 'it''s bad', gen_random_uuid())`,
		`UPDATE copy SET later = now()`, `DELETE FROM copy WHERE id = 1`, `ALTER TABLE rekeyed DROP own, ADD id bigint PRIMARY KEY`)
	expect(t, findings(r, 0), unread...)

	r.AwaitLog("/dw cannot be read").SQL(`INSERT INTO t (id, roomy) VALUES (1, 2)`).CatchUp()
	assert.Len(t, r.Events("public.t"), 1)
	assert.NotContains(t, r.Process.Log()+fmt.Sprint(found), "hunter2")
	assert.NotContains(t, r.Process.Log()+fmt.Sprint(found), testbed.Password)
	assert.NotContains(t, r.Process.Log(), "waiting to recover")
}

func TestDriftOfAReaderSchema(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Set("timestamptz", "micros").SQL(`CREATE TYPE mood AS ENUM ('fine', 'bad');
		CREATE TABLE t (id bigint PRIMARY KEY, total numeric(12,2), rate numeric(8,4), price numeric(8,2), n int, must int NOT NULL,
			mood mood, at timestamptz, big bigint, "a.b" text)`)
	dir := t.TempDir()
	write := func(name, schema string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(schema), 0o600))
		return fmt.Sprintf("{avro: %q}", filepath.Join(dir, name))
	}
	decimal := func(precision, scale int) string {
		return fmt.Sprintf(`["null", {"type": "bytes", "logicalType": "decimal", "precision": %d, "scale": %d}]`, precision, scale)
	}
	r.Start().Sync()
	_, published := r.Get(fmt.Sprintf("/schemas/ids/%d", r.Table("public.t").History.Latest().ValueID))
	var own struct{ Schema string }
	require.NoError(t, json.Unmarshal([]byte(published), &own))

	r.Configure("table: {t: {sinks: [" + write("own.avsc", own.Schema) + "," + write("row.avsc", `{"type": "record", "name": "Row", "fields": [
		{"name": "key", "aliases": ["id"], "type": "long"}, {"name": "total", "type": `+decimal(12, 2)+`}, {"name": "must", "type": "double"},
		{"name": "a_x2E_b", "type": ["null", "string"]}, {"name": "theirs", "type": "string", "default": ""}]}`) + "]}}")
	assert.Empty(t, findings(r, 0))

	r.Configure("table: {t: {sinks: [" + write("bad.avsc", `{`) + "," + write("billing.avsc", `{"type": "record", "name": "Envelope", "fields": [
		{"name": "before", "type": ["null", {"type": "record", "name": "Value", "fields": [
			{"name": "id", "type": "int"}, {"name": "total", "type": `+decimal(10, 2)+`}, {"name": "rate", "type": `+decimal(38, 2)+`},
			{"name": "price", "type": ["null", "double"]}, {"name": "n", "type": "long"}, {"name": "must", "type": "long"},
			{"name": "mood", "type": ["null", {"type": "enum", "name": "Mood", "symbols": ["fine"]}]},
			{"name": "at", "type": ["null", {"type": "long", "logicalType": "local-timestamp-micros"}]},
			{"name": "big", "type": ["null", "float"]}, {"name": "theirs", "type": "string"}]}]},
		{"name": "after", "type": ["null", "Value"]}, {"name": "op", "type": "int"}]}`) + "]}}")
	expect(t, findings(r, 1),
		"warning sink: …bad.avsc is not an Avro schema",
		`error sink: field id of …billing.avsc cannot read long as int…give it the type "long"`,
		"error sink: field total …is narrower",
		`error sink: field rate …has the scale 2…"scale":4`,
		"error sink: field price …reads a decimal as a float",
		"error sink: field n …takes no null, and public.t.n can be NULL",
		"error sink: field must …the old image of a delete",
		"error sink: field mood …cannot read string as enum",
		"error sink: field at …reads an instant as a local time",
		"error sink: field big …is narrower",
		"error sink: field theirs …is required",
		"error sink: field op …cannot read the envelope",
	)
}

package checks_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed/audit"
)

func TestRoleThatOwnsNothingIsToldOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `CREATE TABLE u (id int PRIMARY KEY)`)
	r.Admin(named(r, ownNothing))
	found := findings(r, 1)
	expect(t, found, named(r, "error unpublished: tables public.t and public.u can be published only by their owner => GRANT $app TO $cdc;   ("))
	assert.Contains(t, r.Launch().Exits(1), found[0].Fix)
	follow(r, found[0].Fix)
	assert.Empty(t, findings(r, 0))
	write(r.Start().Sync(), "t")
	r.Sync().Equal("public.t")

	r.Admin(named(r, `CREATE ROLE "$app Billing"; CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (LIKE a INCLUDING ALL); CREATE TABLE c (LIKE a INCLUDING ALL);
		ALTER TABLE a OWNER TO "$app Billing"; ALTER TABLE b OWNER TO "$app Billing"; GRANT SELECT ON c TO $cdc; INSERT INTO c VALUES (1)`)).Sync()
	found = findings(r, 1)
	expect(t, found, named(r, `error unpublished: tables public.a, public.b and public.c …=> GRANT "$app Billing" TO $cdc; ALTER PUBLICATION "pgcdc_$db" ADD TABLE ONLY public.c;   (`))
	assert.Equal(t, []finding{{Cause: found[0].Cause, Fix: found[0].Fix}}, report[statusReport](r, 0, "status").Findings)
	assert.Equal(t, 1, strings.Count(r.Process.Log(), "can be published only by"))
	assert.Contains(t, r.Process.Log(), "ADD TABLE ONLY public.c;")
	follow(r, found[0].Fix)
	r.Sync()
	assert.Empty(t, findings(r, 0))
	assert.Len(t, r.Events("public.c"), 1)
}

// createInExtension makes a table as an extension's script would: the superuser's, and filled.
func createInExtension(table string) string {
	return fmt.Sprintf(`CREATE TABLE %[1]s (id int PRIMARY KEY, n int); ALTER EXTENSION plpgsql ADD TABLE %[1]s; INSERT INTO %[1]s VALUES (1, 1);`, table)
}

func TestWildcardSkipsTablesOfExtensions(t *testing.T) {
	t.Parallel()
	for name, publication := range map[string]string{"its own publication": "", "a publication of all tables": "given"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t).SQL(createT, `CREATE TABLE adopted (id int PRIMARY KEY, n int)`).Set("publication", publication).Set("tables", "public.*,wanted")
			r.Admin(createInExtension("before") + createInExtension("wanted") + named(r, `ALTER TABLE wanted OWNER TO $app; CREATE PUBLICATION given FOR ALL TABLES`))
			assert.Empty(t, findings(r, 0))
			r.Start().Sync().Admin(createInExtension("beside") + `ALTER EXTENSION plpgsql ADD TABLE adopted; INSERT INTO before VALUES (2, 2)`).Sync().Stop()

			// A table that already has a topic goes on, as after an upgrade.
			write(r.Admin(createInExtension("unseen")), "adopted")
			assert.Empty(t, findings(r, 0))
			write(r.Start().Sync(), "adopted")
			assert.NotContains(t, r.Sync().Process.Log(), "copying")
			assert.Regexp(t, `public.adopted .* streaming`, r.Run("status"))
			r.Equal("public.adopted")
			r.Equal("public.wanted")
			for _, table := range []string{"public.before", "public.beside", "public.unseen"} {
				assert.Empty(t, r.Events(table))
				assert.NotContains(t, r.Run("status")+r.Run("check", "--against", r.URL()), table)
			}
		})
	}
}

func TestColumnGrantsAreEnough(t *testing.T) {
	t.Parallel()
	const columns = `id int PRIMARY KEY, n int, v text, doc jsonb, secret jsonb`
	r := rig.New(t).SQL(createTree(columns), addLarge, `CREATE TABLE u (`+columns+`); CREATE TABLE log (id int, n int, secret text);
		ALTER TABLE log REPLICA IDENTITY FULL; CREATE VIEW polled AS SELECT * FROM u;
		INSERT INTO u VALUES (1, 0, 'a', '{"k": 1}', '{"k": 2}'); INSERT INTO log VALUES (1, 0, 's');
		CREATE TABLE emptied (`+columns+`); INSERT INTO emptied VALUES (1); DELETE FROM emptied`)
	r.Admin(named(r, ownNothing+`GRANT SELECT (id, n, v, doc) ON t, u, polled, emptied TO $cdc; GRANT SELECT (id, n) ON log TO $cdc;
		CREATE PUBLICATION given FOR TABLE t, u, log, emptied`))
	r.Configure(given + `
table:
  t: {exclude_columns: [secret]}
  emptied: {exclude_columns: [secret]}
  u: {columns: [id, n, v, doc]}
  log: {exclude_columns: [secret]}
  polled: {exclude_columns: [secret], poll: {cursor: id, key: [id], every: 200ms}}`)
	assert.Empty(t, findings(r, 0))
	r.Start().Sync().Stop()

	// The role cannot see who wrote a row, so the large value comes from the topic.
	events := r.SQL(`UPDATE t SET n = 1 WHERE id = -1`).Start().Sync().Equal("public.t", audit.Ignore("secret"))
	assert.Equal(t, "u", events[len(events)-1].Op)
	assert.Empty(t, events[len(events)-1].Reread)

	write(r, "t")
	write(r, "log")
	r.SQL(`TRUNCATE t0`).Sync().Run("snapshot", "u")
	for _, table := range []string{"public.t", "public.u", "public.log", "public.polled"} {
		require.NotEmpty(t, r.Equal(table, audit.Ignore("secret")))
	}
	r.Run("verify")
	assert.Contains(t, r.Run("schema", "infer", "u"), "flatten")

	// The column that is left out stays out of the fix under its new name.
	r.SQL(`ALTER TABLE t RENAME secret TO hidden; ALTER TABLE t ADD "Later" int DEFAULT 3`).Sync()
	fault := the(r, findings(r, 1), `error unreadable: table public.t has columns that this role cannot read: Later => GRANT SELECT ("Later") ON public.t TO $cdc;`)
	requireInStatus(r, fault.Fix)
	follow(r, fault.Fix)
	write(r.Sync(), "t")
	r.Sync().Equal("public.t", audit.Ignore("hidden"))
	findings(r, 0)
}

func TestPolledViewHasTheRolesSearchPath(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Set("tables", "public.none_*").SQL(`
		CREATE SCHEMA shop; SET search_path = shop, public;
		CREATE TYPE mood AS ENUM ('fine', 'bad'); CREATE TABLE rates (rate int); INSERT INTO rates VALUES (7);
		CREATE FUNCTION rate() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT rate FROM rates); END';
		CREATE FUNCTION inlined() RETURNS int STABLE LANGUAGE sql AS 'SELECT rate FROM rates';
		CREATE TABLE base (id int, code varchar, mood mood); INSERT INTO base SELECT g, 'c' || g, 'fine' FROM generate_series(1, 300) g;
		CREATE VIEW public.priced AS SELECT *, jsonb_build_object('rate', rate()) AS doc, inlined(), 'rates'::regclass AS origin FROM base WHERE id < 1000 * rate();

		CREATE FUNCTION captured(varchar, varchar) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RAISE ''captured''; END';
		CREATE FUNCTION captured(mood, mood) RETURNS bool LANGUAGE plpgsql AS 'BEGIN RAISE ''captured''; END';
		CREATE FUNCTION unnest(text[]) RETURNS SETOF text LANGUAGE plpgsql AS 'BEGIN RAISE ''captured''; END';
		CREATE OPERATOR > (LEFTARG = varchar, RIGHTARG = varchar, FUNCTION = captured); CREATE OPERATOR = (LEFTARG = varchar, RIGHTARG = varchar, FUNCTION = captured);
		CREATE OPERATOR > (LEFTARG = mood, RIGHTARG = mood, FUNCTION = captured); CREATE OPERATOR = (LEFTARG = mood, RIGHTARG = mood, FUNCTION = captured)`)
	r.Configure(`table: {priced: {poll: {cursor: id, key: [code, mood], every: 200ms}}}`)
	r.Launch().AwaitLog(`relation \"rates\" does not exist`)

	r.Admin(named(r, `ALTER ROLE $cdc SET search_path = shop, public`)).Sync()
	lines := r.Lines("public.priced")
	require.Len(t, lines, 300)
	assert.True(t, slices.ContainsFunc(lines, func(line string) bool { return like(line, `id=300 …rate…7…inlined=7 origin=shop.rates`) }), lines[0])
	r.Run("verify")
	assert.Contains(t, r.Run("schema", "infer", "priced"), "rate: int64")

	// A row that differs is looked up by its key.
	r.SQL(`DELETE FROM base WHERE id = 5`).Run("verify", "--repair")
	assert.Contains(t, r.Lines("public.priced"), "tombstone code=c5 mood=fine")
}

func TestSettingsThatAViewChangesSpoilNoValue(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(`
		CREATE FUNCTION meddle() RETURNS int LANGUAGE plpgsql AS 'BEGIN SET extra_float_digits = 0; SET bytea_output = escape; RETURN 1; END';
		CREATE VIEW meddling AS SELECT meddle() AS id, 0.1::float8 + 0.2 AS f`)
	r.Configure(`table: {meddling: {poll: {cursor: id, key: [id], every: 20ms}}}`).Start().Sync()
	assert.Equal(t, []string{"r v1 id=1 f=0.30000000000000004"}, r.Lines("public.meddling"))

	r.SQL(`CREATE TABLE t (id int PRIMARY KEY, f float8, b bytea); INSERT INTO t VALUES (1, 0.1::float8 + 0.2, 'a')`).Sync()
	for range 5 { // on one connection or another
		r.Run("snapshot", "t")
		r.Sync().Equal("public.t")
	}
}

func TestRemovingTheEntryOfARenamedTableLeaksNothing(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `INSERT INTO t VALUES (1, 1, 'secret')`).Configure(`table: {t: {exclude_columns: [v]}}`).Start().Sync()
	r.SQL(`ALTER TABLE t RENAME TO u`).Sync().Stop().Configure(`{}`)
	r.Start().SQL(`INSERT INTO u VALUES (2, 2, 'secret')`).Sync()
	require.Empty(t, r.Events("public.u"))
	expect(t, findings(r, 1), "error misconfigured: table public.u has rows that may have been in public.t", "error alarm: table public.t…renamed to public.u")

	r.Stop().Configure(`table: {u: {exclude_columns: [v]}}`).Start().Sync()
	assert.Equal(t, []string{"r v1 id=1 n=1", "r v1 id=2 n=2"}, r.Lines("public.u"))
	r.Stop().Configure(`{}`).Start().Sync().Equal("public.u") // which is the user's own choice
}

func TestWildcardsNewTableDoesNotStopARestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT).Start().Sync().Admin(`CREATE TABLE scratch (id int PRIMARY KEY)`)
	r.SQL(`CREATE TABLE guarded (id int PRIMARY KEY); ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY`).Sync().Stop()
	require.Len(t, r.SQL(`INSERT INTO t VALUES (1)`).Start().Sync().Equal("public.t"), 1)
	assert.Contains(t, r.Run("status"), "public.scratch")
	assert.Contains(t, r.Fails(1, "check"), "public.guarded")
}

package checks_test

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed"
	"pgcdc/internal/test/testbed/audit"
	"pgcdc/record"
)

// fixCase is a fault, and the finding whose fix must end it.
type fixCase struct {
	// sql is run by the application, and is createT if it is empty. admin follows it.
	sql, admin string
	config     string
	// server gives the case a Postgres of its own, with these settings.
	server map[string]string
	// since is the first version of Postgres that has the fault.
	since int
	// migration is run once the pipeline has started, and makes the fault.
	migration string
	// table is the one that the application writes to, if not public.t.
	table   record.Table
	ignored []string
	finding string
}

const (
	given       = "publication: given\n"
	createGiven = `CREATE PUBLICATION given FOR TABLE t;`
	generated   = `g int GENERATED ALWAYS AS (id * 2) STORED`
	oddTable    = `"order"."It's $a"`
	createOdd   = `CREATE SCHEMA "order"; CREATE TABLE ` + oddTable + ` (id int PRIMARY KEY, n int); INSERT INTO ` + oddTable + ` VALUES (1, 1);`
)

var fixCases = map[string]fixCase{
	"no identity, under a name that needs quotes": {
		sql: `CREATE SCHEMA "order"; CREATE TABLE "order".t (id int, n int)`, table: record.Table{Schema: "order", Name: "t"},
		finding: "unsafe: table order.t has no replica identity",
	},
	"no identity, under a name with a newline": {
		sql: `CREATE TABLE U&"a\000Ab" (id int, n int)`, table: record.Table{Schema: "public", Name: "a\nb"},
		finding: `unsafe: …=> ALTER TABLE public.U&"a\000Ab" REPLICA IDENTITY FULL;`,
	},
	"no identity in any leaf": {
		sql:     createTree(`id int, n int`),
		finding: `unsafe: tables public.t0, public."t1 low" and public.t1high have no replica identity`,
	},
	"no identity but the root's": {
		sql:     createTree(`id int, n int`) + `ALTER TABLE t REPLICA IDENTITY FULL`,
		finding: "unsafe: …have no replica identity",
	},
	"leaves with several faults": {
		sql: createTree(`id int PRIMARY KEY, n int NOT NULL`) + `ALTER TABLE t0 SET UNLOGGED, REPLICA IDENTITY NOTHING; ALTER TABLE t1high SET UNLOGGED;
			CREATE UNIQUE INDEX other ON "t1 low" (n, id); ALTER TABLE "t1 low" REPLICA IDENTITY USING INDEX other`,
		finding: "unsafe: …no replica identity…is not the key of public.t…are unlogged",
	},
	"a deferrable key": {
		sql:     `CREATE TABLE t (id int PRIMARY KEY DEFERRABLE, n int)`,
		finding: "unsafe: …deferrable primary key",
	},
	"unlogged and keyless, beside a publication of all tables": {
		sql: `CREATE UNLOGGED TABLE t (id int, n int)`, admin: `CREATE PUBLICATION given FOR ALL TABLES`, config: given,
		finding: "unsafe: …is unlogged",
	},
	"a generated key": {
		sql:   `CREATE TABLE t (id int NOT NULL UNIQUE, n int, ` + generated + ` PRIMARY KEY)`,
		admin: createGiven, config: given, ignored: []string{"g"},
		finding: `unsafe: …generated column "g" in its key`,
	},
	"an unpublished generated column under FULL": {
		since: 18, sql: `CREATE TABLE t (id int PRIMARY KEY, n int, ` + generated + `); ALTER TABLE t REPLICA IDENTITY FULL`,
		admin: createGiven, config: given, ignored: []string{"g"},
		finding: "unsafe: …REPLICA IDENTITY FULL and the unpublished generated column",
	},
	"row filters on leaves": {
		since: 15, sql: createTree(`id int PRIMARY KEY, n int`),
		admin: `CREATE PUBLICATION given FOR TABLE t, t0 WHERE (id > 9), t1high WHERE (id > 9)`, config: given,
		finding: "unsafe: tables public.t0 and public.t1high have a row filter",
	},
	"tables of a superuser": {
		admin:   `CREATE TABLE u (id int PRIMARY KEY); GRANT SELECT ON u TO $cdc; ALTER TABLE t OWNER TO postgres; GRANT ALL ON t TO $app`,
		finding: `unpublished: tables public.t and public.u can be published only by their owner => CREATE PUBLICATION`,
	},
	"an owner who is a member of a superuser": {
		admin:   ownNothing + `GRANT SELECT ON t TO $cdc; CREATE ROLE $app_root SUPERUSER; GRANT $app_root TO $app`,
		finding: `unpublished: …only by its owner => CREATE PUBLICATION`,
	},
	"a role that would not inherit from the owner": {
		admin:   ownNothing + `GRANT SELECT ON t TO $cdc; ALTER ROLE $cdc NOINHERIT`,
		finding: `unpublished: …only by its owner => CREATE PUBLICATION`,
	},
	"a table that is not in the publication": {
		admin: `CREATE PUBLICATION given`, config: given,
		finding: "unpublished: table public.t is not in the publication",
	},
	"no publication, and a table that must stay out of it": {
		sql: createT + `; CREATE TABLE keyless (id int, n int)`, config: given,
		finding: `publication: publication given does not exist => CREATE PUBLICATION "given" FOR TABLE ONLY "public"."t";`,
	},
	"a publication of inserts, with a keyless table": {
		sql: createTree(`id int, n int`), admin: `CREATE PUBLICATION given FOR TABLE t WITH (publish = 'insert', publish_via_partition_root = true)`, config: given,
		finding: "publication: …leaves some changes out",
	},
	"no right to create the publication": {
		admin:   `REVOKE CREATE ON DATABASE $db FROM $app, $cdc`,
		finding: "publication: …may not create",
	},
	"another role's publication": {
		admin:   `CREATE PUBLICATION pgcdc_$db`,
		finding: "publication: …does not own",
	},
	"no right to the table": {
		admin: ownNothing + createGiven, config: given,
		finding: "unreadable: table public.t cannot be read by this role => GRANT SELECT ON public.t TO $cdc;",
	},
	"no right to the table, of which a column is left out": {
		admin: ownNothing + createGiven, config: given + `table: {t: {exclude_columns: [v]}}`, ignored: []string{"v"},
		finding: `unreadable: table public.t cannot be read by this role => GRANT SELECT ("id", "n") ON public.t TO $cdc;`,
	},
	"no right to the schema": {
		admin: `REVOKE $app FROM $cdc; GRANT SELECT ON t TO $cdc;` + createGiven, config: given,
		finding: "unreadable: …is in a schema that this role may not use",
	},
	"row-level security": {
		admin:   `ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY everyone ON t USING (true)`,
		finding: "unreadable: …row-level security",
	},
	"no right to replicate": {
		admin:   `ALTER ROLE $cdc NOREPLICATION`,
		finding: "replication: ",
	},
	"no right to write watermarks": {
		admin: ownNothing + createGiven + `GRANT SELECT ON t TO $cdc; DO $$ BEGIN EXECUTE (SELECT string_agg(
			format('REVOKE EXECUTE ON FUNCTION %1$s FROM PUBLIC; GRANT EXECUTE ON FUNCTION %1$s TO $app', oid::regprocedure), ';')
			FROM pg_proc WHERE proname = 'pg_logical_emit_message'); END $$`,
		config: given, finding: "watermarks: ",
	},
	"no limit on WAL":         {server: map[string]string{}, finding: "wal_limit: "},
	"WAL that is not logical": {server: map[string]string{"wal_level": "replica"}, finding: "wal_level: "},
	"no senders":              {server: map[string]string{"wal_level": "minimal", "max_wal_senders": "0"}, finding: "senders: "},
	"no slots":                {server: map[string]string{"max_replication_slots": "1"}, finding: "slots: …the replay window"},
	"a breaking change": {
		sql: createOdd, table: record.Table{Schema: "order", Name: "It's $a"}, migration: `ALTER TABLE ` + oddTable + ` ALTER n TYPE numeric(9,0)`,
		finding: "alarm: ",
	},
	"a stale topic": {
		sql: createOdd, table: record.Table{Schema: "order", Name: "It's $a"}, config: "recopy: manual", migration: `ALTER TABLE ` + oddTable + ` ADD c int DEFAULT 7`,
		finding: "stale: ",
	},
	"a captured table that loses its key": {
		migration: `ALTER TABLE t DROP CONSTRAINT t_pkey; CREATE UNIQUE INDEX ON t (id)`, config: "on_breaking_change: same-topic",
		finding: "unsafe: table public.t has no replica identity",
	},
}

func TestEveryFixWorksAsPrinted(t *testing.T) {
	t.Parallel()
	for name, c := range fixCases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := c.prepare(t)
			fault := the(r, allFindings(r), c.finding)
			if c.migration != "" {
				requireInStatus(r, fault.Fix)
			}
			follow(r, fault.Fix)
			table := cmp.Or(c.table, record.Table{Schema: "public", Name: "t"})
			write(r, table.SQL())
			for _, f := range allFindings(r) {
				require.False(t, f.Check == fault.Check || f.Severity == "error" && c.migration == "", "after the fix: %s", f)
			}

			if c.migration == "" {
				r.Start()
			}
			write(r.Sync(), table.SQL())
			events := r.Events(strings.TrimPrefix(r.CatchUp().Tables[table].History.Latest().Topic, r.Name+"."))
			differences, err := audit.Compare(t.Context(), r.ConnectAdmin(), pgx.Identifier{table.Schema, table.Name}.Sanitize(), events, audit.Ignore(c.ignored...))
			require.NoError(t, err)
			assert.Empty(t, differences)
		})
	}
}

func (c fixCase) prepare(t *testing.T) *rig.Rig {
	var server *testbed.Postgres
	if c.server != nil {
		server = rig.OwnPostgres(t, testbed.PostgresOptions{Settings: c.server})
	}
	r := rig.On(t, server, nil).Set("tables", "*.*")
	if r.Postgres.Version() < c.since {
		t.Skipf("needs Postgres %d", c.since)
	}
	r.SQL(cmp.Or(c.sql, createT)).Admin(named(r, c.admin) + ";")
	if strings.Contains(c.sql, addLarge) {
		r.SQL(`VACUUM t`)
	}
	if c.config != "" {
		r.Configure(c.config)
	}
	if c.migration != "" {
		r.Start().Sync().SQL(c.migration).Sync()
	}
	return r
}

func allFindings(r *rig.Rig) []finding {
	r.T.Helper()
	return parse[struct{ Findings []finding }](r, r.Try("check", "--json")).Findings
}

// requireInStatus holds status to the advice of check.
func requireInStatus(r *rig.Rig, fix string) {
	r.T.Helper()
	found := parse[statusReport](r, r.Try("status", "--json")).Findings
	require.True(r.T, slices.ContainsFunc(found, func(f finding) bool { return f.Fix == fix }), "%s among %q", fix, found)
}

// No statement is better than one that would make the application's writes fail.
func TestAdviceThatWouldHurtIsNotGiven(t *testing.T) {
	t.Parallel()
	const columnList = `CREATE PUBLICATION theirs FOR TABLE t (id, n)`
	for name, c := range map[string]fixCase{
		"publishing a table without an identity": {
			sql: `CREATE TABLE t (id int, n int)`, admin: `CREATE PUBLICATION given`, config: given,
			finding: "unsafe: …no replica identity",
		},
		"FULL beside another publication's column list": {
			since: 15, sql: `CREATE TABLE t (id int, n int, v text)`, admin: columnList,
			finding: "unsafe: …=> give public.t a primary key",
		},
		"FULL beside a virtual column": {
			since: 18, sql: `CREATE TABLE t (id int, n int, g int GENERATED ALWAYS AS (id * 2) VIRTUAL)`,
			finding: "unsafe: …=> give public.t a primary key",
		},
		"UPDATEs in a publication that filters on other columns": {
			since: 15, admin: `CREATE PUBLICATION given FOR TABLE t WHERE (n > 0) WITH (publish = 'insert')`, config: given,
			finding: "publication: …=> make another publication",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := c.prepare(t)
			found := allFindings(r)
			the(r, found, c.finding)
			for _, f := range found {
				if strings.HasPrefix(f.Fix, "ALTER") && f.Check != "wal_limit" {
					follow(r, f.Fix)
					write(r, "t")
				}
			}
			assert.NotContains(t, fmt.Sprint(found), "is not in the publication")
		})
	}
}

func TestFixesForAFailoverWorkAsPrinted(t *testing.T) {
	t.Parallel()
	if rig.New(t).Postgres.Version() < 17 {
		t.Skip("needs Postgres 17")
	}
	primary := rig.OwnPostgres(t, testbed.PostgresOptions{})
	r := rig.On(t, primary, nil).SQL(createT, `SELECT pg_create_physical_replication_slot('east', true)`).Start().Sync().Stop()
	replica, err := primary.StartStandby(testbed.PostgresOptions{Settings: map[string]string{"primary_slot_name": "east"}})
	require.NoError(t, err)
	t.Cleanup(replica.Stop)
	r.AwaitSQL("only the replica streams", `SELECT array_agg(slot_name) = '{east}' FROM pg_replication_slots WHERE active`)
	conn, err := pgconn.Connect(t.Context(), r.RoleURL()+"&replication=database")
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	require.NoError(t, conn.Exec(t.Context(), "ALTER_REPLICATION_SLOT pgcdc_"+r.Name+" (FAILOVER false)").Close())

	found := findings(r, 0)
	follow(r, the(r, found, "failover: …no synchronized_standby_slots").Fix)
	require.NoError(t, conn.Exec(t.Context(), statements(the(r, found, "failover: …is no failover slot"))).Close())
	assert.Empty(t, findings(r, 0))
	write(r.Start(), "t")
	r.Sync().Equal("public.t")
}

// advised finds the arguments in a printed fix, which are a pattern's first group.
func advised(r *rig.Rig, text, pattern string) []string {
	r.T.Helper()
	match := regexp.MustCompile(`fix: .*?` + pattern).FindStringSubmatch(text)
	require.NotNil(r.T, match, "%s in %s", pattern, text)
	return strings.Fields(match[1])
}

func TestCommandsInFixesWorkAsPrinted(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(createT, `CREATE TABLE log (id int, n int); ALTER TABLE log REPLICA IDENTITY FULL`).Start().Sync()
	settled := func() {
		t.Helper()
		write(r, "t")
		write(r, "log")
		r.Sync().Equal("public.t")
		assert.Empty(t, findings(r, 0))
		assert.Empty(t, report[statusReport](r, 0, "status").Findings)
	}
	stop := func() {
		r.Stop().AwaitSQL("the slot is free", `SELECT NOT bool_or(active) FROM pg_replication_slots WHERE database = current_database()`)
	}
	admin := kadm.NewClient(client(r))
	settled()

	tooEarly := r.Fails(1, "replay", "--from", "0/1", "--prefix", r.Name+"a")
	r.Run(append(advised(r, tooEarly, `pgcdc (replay --from \S+) under a new prefix`), "--prefix", r.Name+"b")...)

	var start kadm.Offsets
	start.AddOffset(r.Name+".public.log", 0, 1, -1)
	_, err := admin.DeleteRecords(t.Context(), start)
	require.NoError(t, err)
	r.Run(advised(r, r.Fails(1, "verify"), `pgcdc (verify --repair)`)...)
	r.Run("verify")

	stop()
	r.Start(advised(r, r.Run("status"), `start it with pgcdc run(.*?),`)...)
	settled()

	stop()
	r.SQL(`SELECT pg_drop_replication_slot('pgcdc_` + r.Name + `')`)
	flags := advised(r, r.Fails(1, "status"), `pgcdc run (\S+),`)
	assert.Equal(t, flags, advised(r, r.Fails(1, "check"), `pgcdc run (\S+),`))
	r.Start(flags...)
	settled()

	stop()
	damage := &kgo.Record{Topic: r.Name + ".state", Key: []byte("checkpoint"), Value: []byte("{")}
	require.NoError(t, client(r).ProduceSync(t.Context(), damage).FirstErr())
	flags = advised(r, r.Launch().Exits(1), `delete the state topic and start with pgcdc run (\S+),`)
	_, err = admin.DeleteTopic(t.Context(), damage.Topic)
	require.NoError(t, err)
	r.Start(flags...)
	settled()
}

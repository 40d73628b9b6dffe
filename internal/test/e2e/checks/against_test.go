package checks_test

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
)

const shop = `
	CREATE TYPE mood AS ENUM ('fine', 'bad'); CREATE TYPE size AS ENUM ('s', 'm'); CREATE DOMAIN code AS varchar(9);
	CREATE TABLE same (id int PRIMARY KEY, mood mood, code code, secret text);
	CREATE TABLE widened (id int PRIMARY KEY, v varchar(5), size size);
	CREATE TABLE added (id int PRIMARY KEY); CREATE TABLE backfilled (id int PRIMARY KEY);
	CREATE TABLE renamed (id int PRIMARY KEY, a int); CREATE TABLE dropped (id int PRIMARY KEY);
	CREATE TABLE retyped (id int PRIMARY KEY, n int); CREATE TABLE loose (id int PRIMARY KEY);
	CREATE TABLE old (id int PRIMARY KEY); CREATE SCHEMA a; CREATE TABLE a.t (id int PRIMARY KEY, n int);
	CREATE VIEW polled AS SELECT * FROM added`

const harmless = `
	ALTER TABLE widened ALTER v TYPE varchar(9); ALTER TYPE size ADD VALUE 'l';
	ALTER TABLE added ADD c int; ALTER TABLE backfilled ADD c int DEFAULT 7;
	DROP TABLE dropped; CREATE TABLE fresh (id int PRIMARY KEY)`

const renames = `ALTER TABLE renamed RENAME a TO b; ALTER TABLE old RENAME TO new; ALTER SCHEMA a RENAME TO b`

const breaking = `ALTER TABLE retyped ALTER n TYPE text; ALTER TABLE loose DROP CONSTRAINT loose_pkey`

func TestAgainstSaysWhatAMigrationWouldDo(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(shop).Configure(`table: {same: {exclude_columns: [secret]}, polled: {poll: {cursor: id, key: [id]}}}`)
	r.Set("tables", "public.*,a.*").Start().Sync().Stop()
	require.NoError(t, r.Conn().Close(t.Context()))

	// It needs neither the source nor the tables' settings.
	r.Configure("{}").Set("postgres", "")
	built, clone := rig.New(t).SQL(`CREATE TABLE first (); DROP TABLE first`, shop), rig.New(t)
	admin, err := pgx.Connect(t.Context(), r.Postgres.URL("postgres", "postgres"))
	require.NoError(t, err)
	defer admin.Close(context.Background())
	for _, statement := range []string{"DROP DATABASE " + clone.Name, "CREATE DATABASE " + clone.Name + " TEMPLATE " + r.Name} {
		_, err = admin.Exec(t.Context(), statement)
		require.NoError(t, err)
	}

	const compared = "  compared, and only rows that differ are sent: "
	for staging, want := range map[*rig.Rig]struct{ was, column string }{
		built: {"may have been", "  a: dropped (compatible)\n  b: added as integer (compatible)\n" +
			"  alarm: column a may have been renamed to b\n" + compared + "column a may have been renamed or replaced\n"},
		clone: {"was", "  b: renamed from a (compatible)\n" +
			"  alarm: column a was renamed to b, and is published under both names until that is accepted\n" + compared + "column a was renamed to b\n"},
	} {
		against := []string{"check", "--against", staging.URL()}
		for _, effect := range report[struct{ Tables []map[string]any }](r, 0, against...).Tables {
			assert.Equal(t, map[string]any{"table": effect["table"], "class": "unchanged"}, effect)
		}
		staging.Admin(harmless)
		assert.Contains(t, r.Run(against...), "0 of 12 tables would break\n")
		staging.Admin(renames)
		assert.Contains(t, r.Fails(1, against...), "0 of 13 tables would break, and 3 would need attention")
		staging.Admin(breaking)
		assert.Equal(t, `a.t: renamed
  topic `+r.Name+`.a.t is kept as it is
  alarm: it `+want.was+` renamed to b.t, so its topic gets no more changes
public.added: compatible
  c: added as integer (compatible)
public.backfilled: compatible
  c: added as integer (compatible)
`+compared+`a column was added with a default
public.dropped: dropped
  topic `+r.Name+`.public.dropped is kept as it is
public.fresh: new
  it is copied to a topic of its own
public.loose: breaking
  it is no longer published: table public.loose has no replica identity, so publishing it would make its UPDATEs fail
  fix: ALTER TABLE public.loose REPLICA IDENTITY FULL;   (or add a primary key)
public.new: new
  it is copied to a topic of its own
public.old: renamed
  topic `+r.Name+`.public.old is kept as it is
  alarm: it `+want.was+` renamed to public.new, so its topic gets no more changes
public.polled: unchanged
public.renamed: compatible
`+want.column+`public.retyped: breaking
  n: type integer to text (absorbed)
  n: published as string, was int64 (breaking)
  it moves to topic `+r.Name+`.public.retyped.v2
  copied to that topic: the change is breaking
public.same: unchanged
public.widened: absorbed
  v: type character varying(5) to character varying(9) (absorbed)
  size: type public.size was altered (absorbed)

2 of 13 tables would break, and 3 would need attention for a rename
`, r.Fails(1, against...))
	}
	assert.Contains(t, r.Fails(1, "check", "--against", r.Postgres.URL("postgres", "postgres")), "has none of the pipeline's tables")
	assert.Contains(t, r.Fails(2, "check", "--against", ""), "--against is empty")
}

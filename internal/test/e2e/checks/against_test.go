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
	CREATE VIEW polled AS SELECT * FROM added`

const harmless = `
	ALTER TABLE widened ALTER v TYPE varchar(9); ALTER TYPE size ADD VALUE 'l';
	ALTER TABLE added ADD c int; ALTER TABLE backfilled ADD c int DEFAULT 7;
	ALTER TABLE renamed RENAME a TO b; DROP TABLE dropped; CREATE TABLE fresh (id int PRIMARY KEY)`

const breaking = `ALTER TABLE retyped ALTER n TYPE text; ALTER TABLE loose DROP CONSTRAINT loose_pkey`

func TestAgainstSaysWhatAMigrationWouldDo(t *testing.T) {
	t.Parallel()
	r := rig.New(t).SQL(shop).Configure(`table: {same: {exclude_columns: [secret]}, polled: {poll: {cursor: id, key: [id]}}}`)
	r.Start().Sync().Stop()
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

	for staging, renamed := range map[*rig.Rig]string{
		built: "  a: dropped (compatible)\n  b: added as integer (compatible)\n",
		clone: "  b: renamed from a (compatible)\n  copied again: column a was renamed to b\n",
	} {
		against := []string{"check", "--against", staging.URL()}
		for _, effect := range report[struct{ Tables []map[string]any }](r, 0, against...).Tables {
			assert.Equal(t, map[string]any{"table": effect["table"], "class": "unchanged"}, effect)
		}
		staging.Admin(harmless)
		assert.Contains(t, r.Run(against...), "0 of 10 tables would break")
		staging.Admin(breaking)
		assert.Equal(t, `public.added: compatible
  c: added as integer (compatible)
public.backfilled: compatible
  c: added as integer (compatible)
  copied again: a column was added with a default
public.dropped: dropped
  topic `+r.Name+`.public.dropped is kept as it is
public.fresh: new
  it is copied to a topic of its own
public.loose: breaking
  it is no longer published: table public.loose has no replica identity, so publishing it would make its UPDATEs fail
  fix: ALTER TABLE public.loose REPLICA IDENTITY FULL;   (or add a primary key)
public.polled: unchanged
public.renamed: compatible
`+renamed+`public.retyped: breaking
  n: type integer to text (absorbed)
  n: published as string, was int64 (breaking)
  it moves to topic `+r.Name+`.public.retyped.v2
  copied again: the change is breaking
public.same: unchanged
public.widened: absorbed
  v: type character varying(5) to character varying(9) (absorbed)
  size: type public.size was altered (absorbed)

2 of 10 tables would break
`, r.Fails(1, against...))
	}
	assert.Contains(t, r.Fails(1, "check", "--against", r.Postgres.URL("postgres", "postgres")), "has none of the pipeline's tables")
	assert.Contains(t, r.Fails(2, "check", "--against", ""), "--against is empty")
}

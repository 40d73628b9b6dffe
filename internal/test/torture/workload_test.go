//go:build torture

package torture

import (
	"math/rand/v2"
	"strconv"
	"strings"
)

// Every table has the same columns. A stamp belongs to one statement, prior is
// the stamp that it replaced, and digest vouches for body, which may be large.
const schema = `
CREATE SCHEMA private;
CREATE FUNCTION private.body(stamp bigint, parts int) RETURNS text IMMUTABLE LANGUAGE sql
	AS $$ SELECT string_agg(md5(stamp || '/' || g), '') FROM generate_series(1, parts) g $$;
CREATE TABLE accounts (id bigint PRIMARY KEY, stamp bigint, prior bigint, balance int, body text, digest text,
	secret text DEFAULT '` + canary + `' || private.body((random() * 1e9)::bigint, CASE WHEN random() < 0.1 THEN 150 ELSE 1 END));
CREATE TABLE items (LIKE accounts INCLUDING ALL);
CREATE TABLE emptied (LIKE accounts INCLUDING ALL);
CREATE TABLE migrated (LIKE accounts INCLUDING ALL);
CREATE TABLE keyless (LIKE accounts INCLUDING DEFAULTS);
ALTER TABLE keyless REPLICA IDENTITY FULL;
CREATE TABLE compacted (LIKE accounts INCLUDING ALL) PARTITION BY HASH (id);
CREATE TABLE compacted_0 PARTITION OF compacted FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE compacted_1 PARTITION OF compacted FOR VALUES WITH (MODULUS 2, REMAINDER 1);

CREATE TABLE private.receipts (id bigint PRIMARY KEY);

INSERT INTO accounts (id, stamp, balance) SELECT g, 1, 0 FROM generate_series(0, 299) g;
INSERT INTO items SELECT g, 1, NULL, 0, b, md5(b) FROM generate_series(0, 299, 2) g, private.body(g, 1 + g % 3 * 100) b;
INSERT INTO migrated SELECT * FROM items;
INSERT INTO compacted SELECT * FROM items;
INSERT INTO keyless (id, stamp) SELECT -g, 1 FROM generate_series(1, 200) g`

const canary = "canary-"

// styled are the settings of every other odd seed.
const styled = `
encoding: json
table:
  public.*: {mask: {secr*: hash}, partition_by: [id]}
  keyless: {partition_by: []}`

const keySpace = 300

// bodyParts are the sizes of the bodies that statements write, in parts of 32 bytes.
var bodyParts = []int{1, 1, 1, 1, 1, 150, 150, 600}

var tables = []string{"accounts", "items", "emptied", "migrated", "keyless", "compacted"}

// statement is SQL that returns (id, stamp, the digest of its body) for each row that it writes,
// and (id, 0) for each that it removes.
type statement struct {
	weight int
	tables string
	sql    string
}

const (
	anyKeyed = "items items emptied migrated compacted"
	restamp  = "UPDATE :table SET prior = stamp, stamp = :stamp"
	written  = " RETURNING id, stamp, md5(body);"
	anyRow   = " WHERE id = (SELECT id FROM :table ORDER BY id DESC OFFSET :id LIMIT 1)"
)

var statements = []statement{
	{250, "accounts", restamp + ", balance = balance - :id WHERE id = :id" + written + restamp + ", balance = balance + :id WHERE id = :other" + written},
	{250, anyKeyed, `INSERT INTO :table (id, stamp, balance, body, digest) SELECT :id, :stamp, 0, b, md5(b) FROM private.body(:stamp, :parts) b
		ON CONFLICT (id) DO UPDATE SET prior = :table.stamp, stamp = :stamp, body = excluded.body, digest = excluded.digest` + written},
	{150, anyKeyed, restamp + " WHERE id = :id" + written},
	{20, anyKeyed, restamp + " WHERE id BETWEEN :id AND :id + 30" + written},
	{80, anyKeyed, `WITH moved AS (UPDATE :table SET id = :other, prior = NULL, stamp = :stamp
		WHERE id = :id AND NOT EXISTS (SELECT FROM :table WHERE id = :other) RETURNING id, stamp, md5(body))
		SELECT * FROM moved UNION ALL SELECT :id, 0, NULL FROM moved`},
	{60, anyKeyed, "DELETE FROM :table WHERE id = :id RETURNING id, 0"},
	{4, "emptied emptied compacted", "LOCK :table; SELECT id, 0 FROM :table; TRUNCATE :table"},
	{2, "compacted_0 compacted_1", "TRUNCATE :table"},

	{60, "keyless", "INSERT INTO :table (id, stamp) VALUES (:stamp, :stamp)" + written},
	{40, "keyless", restamp + anyRow + written},
	{30, "keyless", "DELETE FROM :table" + anyRow + " RETURNING id, 0"},
	{1, "keyless", "TRUNCATE :table"},

	{90, "outbox", "DO $$ BEGIN PERFORM private.emit(:id % 40); END $$"},
	{30, "outbox", "DO $$ BEGIN PERFORM private.emit(:id % 40); DELETE FROM :table WHERE aggregateid = 'event ' || :id % 40; END $$"},
	{10, "outbox", "UPDATE :table SET payload = '0' WHERE aggregateid = 'event ' || :id % 40"},
	{1, "outbox", "ALTER TABLE :table DROP IF EXISTS a, ADD a float8 DEFAULT random()"},
	{1, "outbox", "TRUNCATE :table"},
	{60, "messages", "DO $$ BEGIN PERFORM pg_logical_emit_message(true, 'message ' || :id % 40, private.next('message ' || :id % 40)::text); END $$"},
	{30, looseTable, "SELECT 0, :stamp, pg_logical_emit_message(false, 'loose', :stamp::text)"},
	{3, "migrated", "ALTER TABLE :table ADD IF NOT EXISTS a int DEFAULT :id"},
	{2, "migrated", "ALTER TABLE :table DROP IF EXISTS b; ALTER TABLE :table RENAME a TO b"},
	{1, "migrated", "ALTER TABLE :table DROP IF EXISTS a"},
	{1, "migrated", "ALTER TABLE :table ALTER balance TYPE bigint USING balance + 1"},
	{1, "migrated", "ALTER TABLE :table REPLICA IDENTITY FULL"},
	{2, "migrated", "ALTER TABLE :table REPLICA IDENTITY DEFAULT"},
}

func (s statement) render(random *rand.Rand, stamp int64) (table, sql string) {
	table = pick(random, strings.Fields(s.tables))
	id := random.IntN(keySpace)
	return table, strings.NewReplacer(
		":table", table, ":stamp", strconv.FormatInt(stamp, 10),
		":id", strconv.Itoa(id), ":other", strconv.Itoa((id+1+random.IntN(keySpace-1))%keySpace),
		":parts", strconv.Itoa(pick(random, bodyParts)),
	).Replace(s.sql)
}

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func pickWeighted[T any](random *rand.Rand, from []T, weight func(T) int) (chosen T) {
	total := 0
	for _, candidate := range from {
		if total += weight(candidate); random.IntN(total) < weight(candidate) {
			chosen = candidate
		}
	}
	return chosen
}

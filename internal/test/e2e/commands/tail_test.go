package commands_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/record"
)

type change struct {
	Table, Op, Topic   string
	Position           record.Position
	Time               time.Time
	Version            int `json:"schema_version"`
	Key, Before, After json.RawMessage
	Exact              map[string]string
	Unavailable        []string
}

func summaries(changes []change) (lines []string) {
	for _, c := range changes {
		lines = append(lines, fmt.Sprintf("%s %s v%d %s", c.Op, strings.TrimPrefix(c.Table, "public."), c.Version, c.Key))
	}
	return lines
}

func TestTail(t *testing.T) {
	t.Parallel()
	r := rig.New(t).Set("partitions", "3").Configure("table: {flat: {format: flat}}")
	assert.Contains(t, r.Fails(1, "tail"), "there is no pipeline named")
	r.SQL(`CREATE TABLE a (id int PRIMARY KEY, n int);
		CREATE TABLE flat (id int PRIMARY KEY);
		CREATE TABLE log (line text); ALTER TABLE log REPLICA IDENTITY FULL;
		CREATE TABLE odd (id bigint PRIMARY KEY, d numeric(30,4), nan numeric(5,2), f float8, b bytea, at timestamptz, doc jsonb, list float8[], s text)`)
	r.Start().Sync()
	tail := func(args ...string) []change {
		return parse[change](t, r.Run(append([]string{"tail", "--json"}, args...)...))
	}
	follower := r.Background("tail", "--json", "--follow")

	r.SQL(`INSERT INTO a VALUES (1, 1); INSERT INTO flat VALUES (1); INSERT INTO a VALUES (2, 2); INSERT INTO log VALUES ('x')`,
		`UPDATE a SET id = 3 WHERE id = 2; DELETE FROM flat`,
		`DELETE FROM a WHERE id = 3`).Sync()
	r.SQL(`ALTER TABLE a ALTER n TYPE text`).Sync()
	r.SQL(`INSERT INTO odd VALUES (9007199254740993, 12345678901234567890.1, 'NaN', '-Infinity', '\x00ff', '2024-03-10 12:00:00.5+01', 'null',
		'{1.5,NULL,NaN}', E'\x1b[2J\n' || repeat('é', 100))`).Sync()

	all := tail()
	require.Equal(t, []string{
		`c a v1 {"id":1}`, `c flat v1 {"id":1}`, `c a v1 {"id":2}`, `c log v1 null`,
		`d a v1 {"id":2}`, `c a v1 {"id":3}`, `d flat v1 {"id":1}`,
		`d a v1 {"id":3}`, `r a v2 {"id":1}`, `c odd v1 {"id":9007199254740993}`,
	}, summaries(all))
	assert.Equal(t, `{"id":3}`, string(all[7].Before))
	assert.Equal(t, r.Name+".public.a.v2", all[8].Topic)
	assert.Equal(t, `{"id":9007199254740993,"d":"12345678901234567890.1000","nan":"NaN","f":"-Infinity","b":"\\x00ff",`+
		`"at":"2024-03-10T11:00:00.5Z","doc":"null","list":[1.5,null,"NaN"],"s":"\u001B[2J\n`+strings.Repeat("é", 100)+`"}`, string(all[9].After))
	assert.Equal(t, map[string]string{"nan": "NaN"}, all[9].Exact)

	text := r.Run("tail", "odd")
	assert.Contains(t, text, `public.odd v1  insert id=9007199254740993 `)
	assert.Contains(t, text, `s="\x1b[2J\n`+strings.Repeat("é", 55)+"…\"\n")
	assert.NotContains(t, text, "\x1b")

	assert.Equal(t, all[4:], tail("--from", all[4].Position.Commit.String()))
	assert.Equal(t, all[7:], tail("--from", (all[4].Position.Commit+1).String()))
	assert.Equal(t, all[4:], tail("--from", all[4].Time.Format(time.RFC3339Nano)))
	assert.Equal(t, []change{all[1], all[3], all[6]}, tail("--from", "1h", "f*", "log"))
	assert.Contains(t, r.Fails(2, "tail", "--from", "yesterday"), "is not an LSN")
	assert.Contains(t, r.Fails(1, "tail", "missing"), "no table matches")

	// The follower has seen neither this table nor its versions, and its rows overflow the buffers.
	r.SQL(`CREATE TABLE late (id int PRIMARY KEY, v text)`).Sync()
	r.SQL(`INSERT INTO late SELECT n, repeat('x', 20000) FROM generate_series(1, 400) n`,
		`ALTER TABLE late ADD extra int; INSERT INTO late VALUES (0, 'the end', 1)`).Sync()
	require.NoError(t, follower.WaitForLog("the end", rig.Patience))
	require.NoError(t, follower.Signal(syscall.SIGINT))
	status, err := follower.Wait(rig.Patience)
	require.NoError(t, err)
	assert.Zero(t, status)

	r.Stop().Set("postgres", "")
	all = tail()
	assert.Len(t, all, 411)
	assert.True(t, slices.IsSortedFunc(all, func(a, b change) int { return a.Position.Compare(b.Position) }))
	assert.Equal(t, summaries(all), summaries(parse[change](t, follower.Log())))
}

package audit_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed/audit"
)

// keyed returns an event of a table (id, n); "" is the op of a tombstone.
func keyed(op string, id int64, n any) audit.Event {
	e := audit.Event{Op: op, RawKey: fmt.Append(nil, id), Key: audit.Row{"id": id}, KeyColumns: []string{"id"}, Columns: []string{"id", "n"}}
	switch op {
	case "":
		e.Tombstone = true
	case "d":
		e.Before = audit.Row{"id": id, "n": n}
	default:
		e.After = audit.Row{"id": id, "n": n}
	}
	return e
}

func keyless(op string, before, after audit.Row) audit.Event {
	return audit.Event{Op: op, Before: before, After: after, Columns: []string{"n"}}
}

func TestCompareFindsPlantedFaults(t *testing.T) {
	conn := connect(t, `CREATE TABLE t (id int PRIMARY KEY, n text, added int, twice int GENERATED ALWAYS AS (id * 2) STORED);
		CREATE TABLE heir () INHERITS (t); INSERT INTO heir VALUES (9, 'z');
		INSERT INTO t VALUES (1, 'a'), (2, NULL)`)
	one, two := keyed("c", 1, "a"), keyed("r", 2, nil)
	unavailable, misfiled, rekeyed, generated := two, two, one, keyed("c", 1, "a")
	unavailable.Unavailable = []string{"n"}
	misfiled.Key = audit.Row{"id": int64(7)}
	rekeyed.RawKey = []byte("another schema id")
	generated.After["twice"], generated.Columns = int64(2), []string{"id", "n", "twice"}
	const place = "partition 0 offset 0 at 0/0:0: "

	for name, c := range map[string]struct {
		events  []audit.Event
		options []audit.Option
		want    []string
	}{
		"equal":         {events: []audit.Event{keyed("c", 1, "old"), unavailable, keyed("c", 3, "c"), one, two, keyed("d", 3, nil), keyed("", 3, nil)}},
		"lost insert":   {events: []audit.Event{two}, want: []string{"missing: id=1 n=a added=NULL"}},
		"lost update":   {events: []audit.Event{keyed("c", 1, "old"), two}, want: []string{"changed: id=1: the topic has n=old, the table has n=a"}},
		"lost delete":   {events: []audit.Event{one, two, keyed("c", 3, "c")}, want: []string{"extra: " + place + "c v0 id=3 n=c"}},
		"two keys":      {events: []audit.Event{one, two, rekeyed}, want: []string{"extra: " + place + "c v0 id=1 n=a"}},
		"unavailable":   {events: []audit.Event{one, unavailable}, want: []string{"unavailable: " + place + "r v0 id=2 n=NULL unavailable:n"}},
		"wrong key":     {events: []audit.Event{one, misfiled}, want: []string{"wrong key: key map[id:7] on " + place + "r v0 id=2 n=NULL"}},
		"generated":     {events: []audit.Event{generated, two}, want: []string{"changed: id=2: the topic has twice=NULL, the table has twice=4"}},
		"filtered":      {events: []audit.Event{two}, options: []audit.Option{audit.Where("id > 1")}},
		"not filtered":  {events: []audit.Event{one, two}, options: []audit.Option{audit.Where("id > 1")}, want: []string{"extra: " + place + "c v0 id=1 n=a"}},
		"ignored value": {events: []audit.Event{keyed("c", 1, "old"), unavailable}, options: []audit.Option{audit.Ignore("n")}},
	} {
		require.Equal(t, c.want, lines(compare(t, conn, c.events, c.options...)), name)
	}

	_, err := conn.Exec(t.Context(), "ALTER TABLE t DROP n; UPDATE t SET added = 5 WHERE id = 1")
	require.NoError(t, err)
	require.Equal(t, []string{"changed: id=1: the topic has added=NULL, the table has added=5"}, lines(compare(t, conn, []audit.Event{one, two})))
	_, err = audit.Compare(t.Context(), conn, "nowhere", nil)
	require.ErrorContains(t, err, "does not exist")
}

func TestCompareCountsRowsWithoutAKey(t *testing.T) {
	conn := connect(t, `CREATE TABLE t (n text); INSERT INTO t VALUES ('a'), ('a'), ('c')`)
	a, b, c := audit.Row{"n": "a"}, audit.Row{"n": "b"}, audit.Row{"n": "c"}
	events := []audit.Event{
		keyless("c", nil, c), keyless("t", nil, nil),
		keyless("r", nil, a), keyless("r", nil, a), keyless("r", nil, a), keyless("r", nil, audit.Row{"n": "b", "dropped": "x"}),
		keyless("u", b, c), keyless("d", a, nil),
	}
	kinds := func(events ...audit.Event) (kinds []audit.Kind) {
		for _, difference := range compare(t, conn, events) {
			kinds = append(kinds, difference.Kind)
		}
		return kinds
	}
	require.Empty(t, kinds(events...))
	require.Equal(t, []audit.Kind{audit.Extra}, kinds(events[:7]...))
	require.Equal(t, []audit.Kind{audit.Missing}, kinds(append(events, keyless("d", a, nil))...))
	require.Equal(t, []audit.Kind{audit.Orphan}, kinds(append(events, keyless("d", b, nil))...))
}

func TestCompareFindsOneFaultAmongManyRows(t *testing.T) {
	const rows = 12_000
	conn := connect(t, fmt.Sprintf("CREATE TABLE t AS SELECT id, id * 7 n FROM generate_series(1, %d) id", rows))
	var events []audit.Event
	for id := int64(1); id <= rows; id++ {
		events = append(events, keyed("r", id, id*7))
	}
	events[10_000].After["n"] = int64(0)
	require.Equal(t, []string{"changed: id=10001: the topic has n=0, the table has n=70007"}, lines(compare(t, conn, events)))
}

//go:build torture

package torture

import (
	"crypto/md5"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/rig"
	"pgcdc/internal/test/testbed/audit"
)

// The ways to break a promise.
const (
	lost       = "lost"       // a committed change has no record
	duplicated = "duplicated" // it has more than one
	reordered  = "reordered"  // it follows the change that replaced it, or a later position
	invented   = "invented"   // a record is of no committed change
	stale      = "stale"      // a copied row is not the last that was streamed
	corrupt    = "corrupt"    // a large value is wrong, or a record is misplaced
	marked     = "marked"     // a value is reread or unavailable
	unbalanced = "unbalanced" // the accounts do not add up at a commit LSN
	miscounted = "miscounted" // an END is wrong, early or missing
	unequal    = "unequal"    // a topic does not fold to its table
	leaked     = "leaked"     // a masked value shows
	stopped    = "stopped"    // pgcdc exited by itself
)

// verdict is what the checker found.
type verdict struct {
	broken   map[string]int
	examples []string
	// checked counts what there was to judge.
	checked map[string]int

	// These are set if the pipeline has the settings styled.
	partitionBy []string
	masks       []audit.Option
}

func newVerdict() *verdict { return &verdict{broken: map[string]int{}, checked: map[string]int{}} }

func (v *verdict) count(kind string, n int, format string, args ...any) {
	if n <= 0 {
		return
	}
	if v.broken[kind] < 3 {
		v.examples = append(v.examples, kind+": "+fmt.Sprintf(format, args...))
	}
	v.broken[kind] += n
}

func (v *verdict) String() string {
	text := "checked: " + tally(v.checked) + "\nbroken: " + tally(v.broken)
	return strings.Join(append([]string{text}, v.examples...), "\n")
}

func tally(counts map[string]int) string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		words = append(words, fmt.Sprint(name, " ", counts[name]))
	}
	if words == nil {
		return "none"
	}
	return strings.Join(words, ", ")
}

// judge reads the topics of a pipeline that has caught up.
func (v *verdict) judge(r *rig.Rig, l *ledger) {
	published := map[change]int{}
	for _, table := range tables {
		events := r.Events("public." + table)
		v.checkDelivery(table, events)
		v.checkRows(table, events, published)
		v.checkBodies(table, events, l.bodies)
		if table == "accounts" {
			v.checkBalances(events)
		}
		differences, err := audit.Compare(r.T.Context(), r.Conn(), table, events, v.masks...)
		require.NoError(r.T, err)
		for _, d := range differences {
			v.count(unequal, 1, "%s: %s", table, d)
		}
	}
	v.checkLedger(l.committed(r), published)
}

// judgeReplay finishes a replay that faults may have broken off.
func (v *verdict) judgeReplay(r *rig.Rig, command []string, end uint64) {
	if result := r.Try(command...); result.Status != 0 {
		v.count(stopped, 1, "the replay: %s", tail(result.Err))
		return
	}
	events, err := r.Reader().Read(r.T.Context(), r.Name+"-redo.public.accounts")
	if !errors.Is(err, audit.ErrNoTopic) { // a range without changes makes no topic
		require.NoError(r.T, err)
	}
	boundaries, err := r.Reader().Log(r.T.Context(), r.Name+"-redo.transaction", false)
	require.NoError(r.T, err)
	for _, fault := range audit.CheckTransactions(boundaries, audit.Members("public.accounts", events)) {
		v.count(miscounted, 1, "in the replay: %s", fault)
	}
	v.checkDelivery("the replay", events)
	v.checkReplay(r.Events("public.accounts"), events, end)
}

// checkReplay requires exactly the changes of the live topic, through the LSN end.
func (v *verdict) checkReplay(live, replay []audit.Event, end uint64) {
	replayed := map[change]int{}
	for _, e := range replay {
		replayed[changeOf("accounts", e)]++
	}
	for _, e := range live {
		if e.Op == "r" || e.Position.LSN > end {
			continue
		}
		c := changeOf("accounts", e)
		v.checked["replayed changes"]++
		v.count(lost, 1-replayed[c], "%v in the replay", c)
		v.count(duplicated, replayed[c]-1, "%v in the replay", c)
		delete(replayed, c)
	}
	v.count(invented, len(replayed), "in the replay: %v", replayed)
}

func (v *verdict) checkDelivery(table string, events []audit.Event) {
	faults := audit.CheckOrder(events, v.partitionBy...)
	v.count(reordered, faults.Backwards, "%s: %s", table, faults.Example)
	v.count(duplicated, faults.Duplicated, "%s: %s", table, faults.Example)
	v.count(corrupt, faults.MissingTombstone+faults.WrongPartition, "%s: %s", table, faults.Example)
}

func (v *verdict) checkCanary(place, text string) {
	if v.masks != nil {
		v.checked["texts without the canary"]++
		v.count(leaked, strings.Count(text, canary), "in %s", place)
	}
}

func number(row audit.Row, column string) int64 {
	n, _ := row[column].(int64)
	return n
}

func changeOf(table string, e audit.Event) change {
	if e.Op == "d" {
		return change{table, number(e.Before, "id"), 0}
	}
	return change{table, number(e.After, "id"), number(e.After, "stamp")}
}

// checkRows follows each row through a topic, and counts its streamed changes in published.
func (v *verdict) checkRows(table string, events []audit.Event, published map[change]int) {
	latest, replaced := map[int64]change{}, map[change]bool{}
	for _, e := range events {
		if e.Tombstone || e.Op == "t" {
			continue
		}
		c := changeOf(table, e)
		if e.Op == "r" {
			v.checked["copied rows"]++
			// Compaction may remove a change between two reads of the topic.
			if last, ok := latest[c.id]; ok && last != c && table != "compacted" {
				v.count(stale, 1, "%v at %s follows %v", c, e.Position, last)
			}
			continue
		}
		if published[c]++; replaced[c] && published[c] == 1 {
			v.count(reordered, 1, "%v at %s", c, e.Position)
		}
		if prior := number(e.After, "prior"); prior != 0 {
			replaced[change{table, c.id, prior}] = true
		}
		latest[c.id] = c
	}
}

// checkBodies holds each body against the ledger. A row from before that has its own digest.
func (v *verdict) checkBodies(table string, events []audit.Event, bodies map[change]string) {
	for _, e := range events {
		c, got := changeOf(table, e), ""
		v.count(marked, len(e.Reread)+len(e.Unavailable), "%v at %s", c, e.Position)
		if e.After == nil {
			continue
		}
		want, noted := bodies[c]
		if !noted {
			want = text(e.After, "digest")
		}
		if body := text(e.After, "body"); body != "" {
			got = digestOf(body)
		}
		if got != want {
			v.count(corrupt, 1, "the body of %v at %s", c, e.Position)
		} else if len(text(e.After, "body")) > 2000 && e.Op != "r" {
			v.checked["large values"]++
		}
	}
}

func text(row audit.Row, column string) string {
	s, _ := row[column].(string)
	return s
}

func digestOf(body string) string { return fmt.Sprintf("%x", md5.Sum([]byte(body))) }

// checkBalances merges the partitions by position. All accounts open at 0.
func (v *verdict) checkBalances(events []audit.Event) {
	events = slices.SortedStableFunc(slices.Values(events), func(a, b audit.Event) int { return a.Position.Compare(b.Position) })
	balances, sum := map[int64]int64{}, int64(0)
	for i, e := range events {
		id, balance := number(e.After, "id"), number(e.After, "balance")
		sum += balance - balances[id]
		balances[id] = balance
		if i+1 < len(events) && events[i+1].Position.LSN == e.Position.LSN {
			continue
		}
		if v.checked["balances"]++; sum != 0 {
			v.count(unbalanced, 1, "by %d at %s", sum, e.Position)
		}
	}
}

func (v *verdict) checkLedger(committed, published map[change]int) {
	for c, want := range committed {
		if c.table == looseTable {
			continue
		}
		if c.table == "compacted" {
			v.checked["compacted away"] += max(want-published[c], 0)
			continue
		}
		v.checked["changes"] += want
		v.count(lost, want-published[c], "%v", c)
	}
	for c, got := range published {
		switch {
		case c.table == "compacted" && c.stamp == 0: // a partition's TRUNCATE is not in the ledger
		case committed[c] == 0:
			v.count(invented, got, "%v", c)
		default:
			v.count(duplicated, got-committed[c], "%v", c)
		}
	}
}

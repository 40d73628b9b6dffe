package audit

import (
	"slices"
	"strings"
)

// Fold applies one topic's events in the order given, and returns the events
// whose After rows remain, in that same order.
//
// Events with a key replace or remove the row with the same key bytes. Those
// without one form a multiset, and orphans are the updates and deletes among
// them whose Before was not in it.
func Fold(events []Event) (rows, orphans []Event) {
	var columns []string // the latest, since a Before lacks columns dropped after its row was written
	for _, e := range events {
		if e.Before != nil || e.After != nil {
			columns = e.Columns
		}
	}
	keyed := map[string]int{}
	keyless := map[string][]int{}
	for i, e := range events {
		switch {
		case e.RawKey != nil && e.After == nil:
			delete(keyed, string(e.RawKey))
		case e.RawKey != nil:
			keyed[string(e.RawKey)] = i
		case e.Op == "t":
			clear(keyless)
			orphans = nil
		default:
			if (e.Op == "u" || e.Op == "d") && !removeOne(keyless, e, columns) {
				orphans = append(orphans, e)
			}
			if e.After != nil {
				row := e.identity(columns, false)
				keyless[row] = append(keyless[row], i)
			}
		}
	}

	var remaining []int
	for _, i := range keyed {
		remaining = append(remaining, i)
	}
	for _, twins := range keyless {
		remaining = append(remaining, twins...)
	}
	slices.Sort(remaining)
	rows = slices.Grow(rows, len(remaining))
	for _, i := range remaining {
		rows = append(rows, events[i])
	}
	return rows, orphans
}

func removeOne(multiset map[string][]int, e Event, columns []string) bool {
	row := e.identity(columns, true)
	twins := multiset[row]
	if e.Before == nil || len(twins) == 0 {
		return false
	}
	multiset[row] = twins[1:]
	return true
}

// identity is the same for two rows exactly if they agree in all the columns.
func (e Event) identity(columns []string, before bool) string {
	words := make([]string, len(columns))
	for i, column := range columns {
		value, _ := e.value(column, before)
		words[i] = display(value)
	}
	return strings.Join(words, " ")
}

// Package schema describes a table's versions to people and to other systems, and
// suggests a contract for a table.
package schema

import (
	"fmt"
	"sort"
	"strconv"
	"strings"

	"pgcdc/catalog"
	"pgcdc/internal/store/pointintime"
	"pgcdc/internal/store/topics"
	"pgcdc/record/fault"
)

// Describe is a version as it was announced.
func Describe(h catalog.History, v *catalog.Version) topics.Announcement {
	return topics.Announce(v, Diff(h, h.Number(v.Number-1), v))
}

// Diff compares two versions of a history. from may be nil.
func Diff(h catalog.History, from, to *catalog.Version) catalog.Difference {
	if from == nil {
		return catalog.Classify(nil, to)
	}
	d := catalog.Classify(h[:from.Number].OnTopic(), to)
	if from.Topic != to.Topic && d.Class != catalog.Breaking {
		d.Refuse("published on another topic")
	}
	return d
}

// At is the version in force once everything up to a point in time had been committed.
func At(h catalog.History, point pointintime.Point) (*catalog.Version, error) {
	v := h.After(point.LSN)
	if point.IsTime() {
		v = h.Number(sort.Search(len(h), func(i int) bool { return h[i].Time.After(point.Time) }))
	}
	if v == nil {
		return nil, fault.Advise(fmt.Errorf("table %s had not been published by %s", h[0].Table, point),
			fmt.Sprintf("ask for %s (%s) or later", h[0].Position.Commit, pointintime.Point{Time: h[0].Time}))
	}
	return v, nil
}

// ParseNumber reads a version's number, written like 2 or v2.
func ParseNumber(text string) (int, error) {
	n, err := strconv.Atoi(strings.TrimPrefix(strings.ToLower(text), "v"))
	if err != nil {
		return 0, fault.Advise(fmt.Errorf("%q is not a version", text), "write it like 2 or v2")
	}
	return n, nil
}

// Numbered finds a version by its number.
func Numbered(h catalog.History, n int) (*catalog.Version, error) {
	if v := h.Number(n); v != nil {
		return v, nil
	}
	return nil, fault.Advise(fmt.Errorf("table %s has no version %d; its latest is %d", h[0].Table, n, len(h)),
		"see pgcdc schema history")
}

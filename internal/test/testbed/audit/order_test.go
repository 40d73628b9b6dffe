package audit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/internal/test/testbed/audit"
)

func TestCheckOrderCountsPlantedFaults(t *testing.T) {
	at := func(lsn uint64, ordinal int64, op string, id int64) audit.Event {
		e := keyed(op, id, nil)
		e.Position = audit.Position{LSN: lsn, Ordinal: ordinal}
		return e
	}
	// Java's murmur2 of "21" is -973932308, which makes partition 0 of 4 and 3 of 7.
	placed := func(lsn uint64, partition int32, partitions int) audit.Event {
		e := at(lsn, 0, "u", 21)
		e.Partition, e.Partitions = partition, partitions
		return e
	}
	copied, created := keyless("r", nil, audit.Row{}), keyless("c", nil, audit.Row{})

	for name, c := range map[string]struct {
		events []audit.Event
		want   audit.Faults
	}{
		"copy":            {events: []audit.Event{at(1, 0, "r", 1), at(1, 0, "r", 2), at(2, 0, "r", 1)}},
		"key change":      {events: []audit.Event{at(1, 0, "d", 1), at(1, 0, "", 1), at(1, 0, "c", 2)}},
		"truncate":        {events: []audit.Event{at(1, 0, "d", 1), at(1, 0, "d", 2), at(1, 0, "", 1), at(1, 0, "", 2)}},
		"twins":           {events: []audit.Event{copied, copied}},
		"partitions":      {events: []audit.Event{placed(2, 0, 4), placed(1, 3, 7)}},
		"wrong partition": {[]audit.Event{placed(1, 1, 4)}, audit.Faults{WrongPartition: 1}},
		"earlier LSN":     {[]audit.Event{at(2, 0, "c", 1), at(1, 5, "c", 2)}, audit.Faults{Backwards: 1}},
		"earlier ordinal": {[]audit.Event{at(1, 1, "c", 1), at(1, 0, "c", 2)}, audit.Faults{Backwards: 1}},
		"resent":          {[]audit.Event{at(1, 0, "c", 1), at(2, 0, "c", 2), at(1, 0, "c", 1), at(2, 0, "c", 2)}, audit.Faults{Backwards: 1, Duplicated: 2}},
		"keyless resent":  {[]audit.Event{created, created}, audit.Faults{Duplicated: 1}},
		"ends in delete":  {[]audit.Event{at(1, 0, "d", 1)}, audit.Faults{MissingTombstone: 1}},
		"created again":   {[]audit.Event{at(1, 0, "d", 1), at(2, 0, "c", 1)}, audit.Faults{MissingTombstone: 1}},
		"late tombstone":  {[]audit.Event{at(1, 0, "d", 1), at(2, 0, "", 1)}, audit.Faults{MissingTombstone: 1}},
	} {
		got := audit.CheckOrder(c.events)
		require.Equal(t, c.want == audit.Faults{}, got.Example == "", name)
		got.Example = ""
		require.Equal(t, c.want, got, name)
	}
}

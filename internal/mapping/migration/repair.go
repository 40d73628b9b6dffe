package migration

import (
	"reflect"
	"slices"

	"pgcdc/catalog"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/state"
)

// addRepairs gathers every reason why a migration makes rows go out again.
func (p Policy) addRepairs(d *Decision, known *state.Table, seen Sighting) {
	switch previous := known.History.Latest(); {
	case previous == nil || d.Action == Keep:
	case d.Action == NewTopic:
		d.add(catalog.Everything("it has a new topic"))
		d.Urgent = true
	case d.Difference.Class == catalog.Breaking || p.Poll != nil || mapping.Outdates(previous, d.Version):
		// A contract may have kept changes off the topic, and its successor would not know to look for them.
		settings, _ := mapping.Stored(previous)
		d.add(catalog.Repair{Reason: "what is published of it changed", All: true, Prune: true, Sound: settings.Contract == nil})
	}
	if seen.Fingerprint == nil {
		return // the stream cannot show what changed without row events
	}

	var silent catalog.Repair
	switch {
	case known.Fingerprint != nil:
		if known.Copy != nil && known.Copy.ByKey() && !reflect.DeepEqual(keyOrder(&known.History.Latest().Shape), keyOrder(&d.Version.Shape)) {
			d.add(catalog.Everything(known.Copy.Reason)) // again, since its place is in the old key's order
		}
		silent = seen.Fingerprint.RepairSince(known.Fingerprint, d.onTopic(known.History), &known.Evidence)
		silent.Sound = seen.Fingerprint.KeepsLargeValues(known.Fingerprint, &known.Evidence)
		// An attached partition whose rows have been streamed may have been away since.
		silent.Prune = silent.Prune || slices.ContainsFunc(silent.Leaves, func(oid uint32) bool { return known.Leaves[oid].Open() })
	case known.Forgotten != "":
		silent = catalog.Everything(known.Forgotten)
	case known.Copy != nil:
	case seen.EarlierRows == RowsPresent:
		d.add(catalog.Everything("it is new"))
		d.Urgent = true
	case seen.EarlierRows == RowsAbsent:
		d.SweepIfUsed = len(d.Version.Key) > 0 || len(known.History) == 0
	}
	if !silent.Prune && known.HasLeafBeyond(seen.Fingerprint) {
		silent = silent.And(catalog.Repair{Reason: "a partition was detached or dropped", Prune: true, Sound: true})
	}
	d.add(silent)
}

func (d *Decision) add(r catalog.Repair) {
	if r.Needed() {
		d.Repair = d.Repair.And(r)
	}
}

// onTopic is the versions that the table's topic has once the decision is carried out.
func (d *Decision) onTopic(history catalog.History) catalog.History {
	earlier := history.OnTopic()
	switch d.Action {
	case NewTopic:
		earlier = nil
	case Keep:
		earlier = earlier[:len(earlier)-1]
	case NewVersion, Stop:
	}
	return append(slices.Clone(earlier), d.Version)
}

// keyOrder is all that the order of a shape's keys depends on.
func keyOrder(shape *catalog.Shape) (columns []catalog.Column) {
	for _, c := range shape.Named(shape.Key) {
		columns = append(columns, catalog.Column{Number: c.Number, Collation: c.Collation, Type: catalog.Type{OID: c.Type.OID}})
	}
	return columns
}

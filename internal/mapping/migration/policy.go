// Package migration decides what follows a change of a table: whether it gets a new
// version or topic, and which of its rows must be sent again.
//
// The policy is a pure function. The running pipeline acts on its decisions, and
// check --against prints them.
package migration

import (
	"fmt"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/state"
	"pgcdc/record"
)

// Policy is the settings that bear on one table's migrations.
type Policy struct {
	Table    record.Table
	Settings mapping.Settings
	// Poll is set for a source that has no WAL.
	Poll             *config.Poll
	OnBreakingChange string
	// Topic is the name that the settings give its topic, before any generation.
	Topic string
}

// PolicyOf returns a table's policy under the present settings.
func PolicyOf(cfg *config.Config, table record.Table) Policy {
	topic, _ := cfg.TopicOf(table)
	return Policy{table, mapping.SettingsOf(cfg, table), cfg.For(table).Poll, cfg.OnBreakingChange, topic}
}

// Sighting is how a table was seen at some position.
type Sighting struct {
	Shape catalog.Shape
	// Fingerprint is nil if the table was seen only in the stream.
	Fingerprint *catalog.Fingerprint
	// EarlierRows counts only when the catalog shows a table for the first time.
	EarlierRows EarlierRows
	// Partition is the one that the stream showed, or 0.
	Partition uint32
	// Detached says that the table may have been a partition since the pipeline's first start.
	Detached bool
	// TouchedRoots has the columns of partitioned tables that may have had any names meanwhile.
	TouchedRoots map[record.Table][]catalog.Column
	// SchemaRefused says that the registry will not take this shape on the present topic.
	SchemaRefused bool
}

// EarlierRows describes the rows of a new table that the stream does not carry.
type EarlierRows uint8

// The answers to whether there are such rows.
const (
	RowsUnwanted EarlierRows = iota
	RowsAbsent
	RowsPresent
)

// Action is what becomes of a table's versions.
type Action string

// The actions.
const (
	// Keep keeps the latest version, and fills in what is now known of its shape.
	Keep Action = "keep"
	// NewVersion adds a version on the present topic.
	NewVersion Action = "new version"
	// NewTopic adds a version on a topic that is yet to be named. A first version does too.
	NewTopic Action = "new topic"
	// Stop stops the pipeline before the change.
	Stop Action = "stop"
)

// Decision is what to do about a sighting.
type Decision struct {
	Action Action
	// Version has no position or schema ids yet.
	Version    *catalog.Version
	Difference catalog.Difference
	// Alarm says what the topic's consumers have to be moved off, if anything.
	Alarm string
	// Fix gets the pipeline past a Stop.
	Fix string

	// Repair is the backfill that makes the topic equal the table again, if one is needed.
	Repair catalog.Repair
	// Urgent says that the topic is of no use without Repair, which therefore does not
	// wait for a person under recopy: manual.
	Urgent bool
	// Missed is why an outbox may have had inserts that the stream did not carry, if it may.
	Missed string
	// SweepIfUsed asks for a sweep if the topic has records, which another pipeline has then left.
	SweepIfUsed bool
}

// Decide compares what is known of a table with a sighting, and changes neither. If
// the settings do not fit the table, its error is a [catalog.Problem].
func (p Policy) Decide(known *state.Table, seen Sighting) (d Decision, err error) {
	d.Version, d.Difference, err = p.Plan(known, seen.Shape)
	if err != nil {
		return d, err
	}
	if d.Version.IsOutbox() {
		return decideOutbox(d, known, seen), nil
	}
	if seen.SchemaRefused {
		d.Difference.Refuse("the registry refuses its schema")
	}
	switch {
	case len(known.History) == 0:
		d.Action, d.Version.Generation = NewTopic, 1
	case seen.SchemaRefused && p.OnBreakingChange == config.BreakSameTopic:
		d.Action, d.Fix = Stop, "relax the registry's compatibility for "+d.Version.Topic+"-value, or set on_breaking_change: new-topic"
		return d, nil
	default:
		d.Action = ActionFor(d.Difference, p.OnBreakingChange)
	}
	if d.Action == Stop {
		d.Fix = "set on_breaking_change to new-topic or same-topic, and start again; nothing is lost meanwhile"
		return d, nil
	}
	if d.Action == NewTopic && len(known.History) > 0 {
		if d.Version, err = p.Settings.PlanAfresh(p.Table, known.History, d.Version.Shape); err != nil {
			return d, err
		}
		d.Version.Generation = known.History.Latest().Generation + 1
	}
	if d.Action == NewVersion {
		d.Alarm = renames(known.History.Latest(), d.Version)
	}
	p.addRepairs(&d, known, seen)
	return d, nil
}

// Plan works out the version that a shape would have on the table's present topic.
func (p Policy) Plan(known *state.Table, shape catalog.Shape) (v *catalog.Version, d catalog.Difference, err error) {
	if p.Settings.Output.Outbox != nil {
		return p.planOutbox(known, shape)
	}
	if p.Poll != nil {
		if shape, err = p.Settings.Polled(p.Table, known.History.Trace(shape), p.Poll); err != nil {
			return nil, d, err
		}
	}
	v, d, err = p.Settings.Plan(p.Table, known.History, shape)
	latest := known.History.Latest()
	if err != nil || latest == nil {
		return v, d, err
	}
	stored, err := mapping.Stored(latest)
	was, now := stored.Output, p.Settings.Output
	if latest.IsOutbox() || was.Topic != now.Topic && !latest.IsOn(p.Topic) {
		d.Move("its topic is to be %s", p.Topic)
	}
	if was.Partitions != now.Partitions && now.Partitions != 0 && now.Partitions != known.Partitions && len(v.Key) > 0 {
		d.Move("%d partitions, was %d", now.Partitions, known.Partitions)
	}
	return v, d, err
}

// Predecessor finds the table whose history a relation goes on with, or nil. The settings must
// give both the same topic. It is the same relation under an earlier name, or else a table that
// is gone, and has no secrets that its history has to guard.
func (p Policy) Predecessor(st *state.State, oid uint32, gone func(*state.Table) bool) *state.Table {
	if own := st.Tables[p.Table]; own != nil && len(own.History) > 0 || p.Settings.Output.Outbox != nil {
		return nil
	}
	for _, t := range st.Tables {
		v := t.History.Latest()
		if v != nil && v.IsOn(p.Topic) && (v.Shape.OID == oid || p.Settings.Output.Topic != "" && gone(t) && !HasSecrets(t)) {
			return t
		}
	}
	return nil
}

// ActionFor is the action for a difference between two versions.
func ActionFor(d catalog.Difference, onBreakingChange string) Action {
	switch {
	case d.Class == catalog.Unchanged:
		return Keep
	case d.Class != catalog.Breaking:
		return NewVersion
	case onBreakingChange == config.BreakSameTopic && !d.KeyChanged: // no topic can hold two kinds of key
		return NewVersion
	case onBreakingChange == config.Stop:
		return Stop
	}
	return NewTopic
}

// renames describes the fields whose columns have just taken other names.
func renames(from, to *catalog.Version) string {
	var notes []string
	for _, now := range to.Retained {
		if !slices.ContainsFunc(from.Retained, func(old catalog.KeyField) bool { return old.Field == now.Field }) {
			notes = append(notes, fmt.Sprintf("column %s was renamed to %s, and is published under both names until that is accepted", now.Field, now.Column))
		}
	}
	for _, c := range to.Shape.Columns {
		for _, name := range c.Former {
			_, taken := to.Shape.Column(name)
			old, was := from.Shape.Column(name)
			hadField := was && old.Number == c.Number && from.Schema.IndexOf(name) >= 0 ||
				!from.Accepted && slices.ContainsFunc(from.Retained, func(old catalog.KeyField) bool { return old.Field == name })
			if taken && hadField {
				notes = append(notes, fmt.Sprintf("column %s was renamed to %s, and another column has taken its old name", name, c.Name))
			}
		}
	}
	return strings.Join(notes, "; ")
}

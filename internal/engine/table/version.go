package table

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/emit/registry"
	"pgcdc/internal/config"
	"pgcdc/internal/engine/lane"
	"pgcdc/internal/engine/toast"
	"pgcdc/internal/mapping"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// activeVersion is what it takes to publish rows of the latest version.
type activeVersion struct {
	mapping *mapping.Mapping
	route   *emit.Route
	filler  *toast.Filler
	// eventTopics are those that an outbox has opened, and unfitTopics those that it cannot use.
	eventTopics map[string]*kafka.Topic
	unfitTopics map[string]error
}

// Sighter asks the live catalog about a relation's rows. It is for another goroutine than the loop's.
type Sighter interface {
	// SecretsTouched reports whether columns may have changed hands, even if they have their usual names.
	SecretsTouched(context.Context) (bool, error)
	// Sight finds the shape of the rows.
	Sight(context.Context) (migration.Sighting, error)
}

// fit makes the latest version one that a relation's rows fit. If it cannot, the error is a [catalog.Problem].
func (t *Table) fit(r lane.Source, at record.Origin) error {
	fits := t.active != nil && t.policy.Settings.Made(t.Latest()) && r.Fits(&t.Latest().Shape, r.Leaf)
	if !fits || t.policy.Settings.Withholds() {
		var seen migration.Sighting
		sighter := t.env.Sight(t.stored, r, at.XID)
		err := t.lane.Await("the catalog", func(ctx context.Context) (err error) {
			if fits {
				touched, err := sighter.SecretsTouched(ctx)
				if fits = !touched; fits || err != nil {
					return err
				}
			}
			seen, err = sighter.Sight(ctx)
			return err
		})
		if err == nil && !fits {
			err = t.migrate(seen, at)
		}
		if err != nil {
			return err
		}
	}
	return migration.CheckFormerNames(t.env.Config, t.env.Writer.State(), t.Name(), t.Latest().Shape, r.OID)
}

// checkSecrets fails if the rows of a sighting come from a table that leaves out more than this one.
func (t *Table) checkSecrets(seen migration.Sighting) error {
	cfg, st, oid := t.env.Config, t.env.Writer.State(), seen.Shape.OID
	if seen.Detached && len(st.TablesOf(oid)) == 0 {
		// Each remembers it as a former partition, whatever its columns are called later.
		for _, root := range migration.PossibleRoots(cfg, st, seen) {
			if root != t.stored {
				root.AddFormerLeaf(oid)
				st.Touch(root)
			}
		}
	}
	relations := []uint32{oid}
	if seen.Fingerprint != nil {
		relations = seen.Fingerprint.Relations()
	}
	err := migration.CheckFormerNames(cfg, st, t.Name(), t.stored.History.Trace(seen.Shape), relations...)
	if err != nil {
		t.passSecretsOn(oid, append(relations, seen.Partition))
	}
	return err
}

// passSecretsOn has the tables that a root has been remember its present partitions as their
// own. Those hold what such a table leaves out, also once they are detached.
func (t *Table) passSecretsOn(root uint32, partitions []uint32) {
	st := t.env.Writer.State()
	for _, former := range st.TablesOf(root) {
		for _, oid := range partitions {
			if former != t.stored && oid != root && oid != 0 {
				former.AddFormerLeaf(oid)
			}
		}
		st.Touch(former)
	}
}

// migrate carries out the policy's decision on a sighting. It does all its waiting before it
// changes anything. If the table cannot be published as it was seen, the error is a [catalog.Problem].
func (t *Table) migrate(seen migration.Sighting, at record.Origin) error {
	if err := t.checkSecrets(seen); err != nil {
		return err
	}
	if err := t.inherit(seen); err != nil {
		return err
	}
	d, err := t.decide(seen)
	if err != nil {
		return err
	}
	v := d.Version
	switch d.Action {
	case migration.Stop:
		return Halt{fault.Permanent(fmt.Errorf("table %s has a breaking change at %s: %s", t.Name(), at.Position, d.Difference), d.Fix)}
	case migration.Keep:
		// The catalog fills in what the rows did not show. The stream knows no better.
		v = new(*t.Latest())
		if seen.Fingerprint != nil {
			v.Shape = d.Version.Shape
		}
	case migration.NewVersion, migration.NewTopic:
	}
	var opened *openedVersion
	if d.Action != migration.Keep || t.active == nil || !reflect.DeepEqual(v.Shape, t.Latest().Shape) {
		if opened, err = t.open(v); err != nil {
			return err
		}
	}
	used := false
	if d.SweepIfUsed {
		if used, err = t.topicUsed(v.Topic); err != nil {
			return err
		}
	}

	if d.Action != migration.Keep {
		err = t.addVersion(d, opened, at)
	} else if opened != nil {
		v.Accepted = t.Latest().Accepted // it may have been meanwhile
		t.stored.History[v.Number-1] = v
		t.activate(opened)
		t.markChanged()
	}
	if d.Missed != "" {
		t.noteMissed(d.Missed, at)
	}
	t.repair(d, used)
	return err
}

// decide also gives a new version its topic and schema ids. Only trying shows whether
// the registry takes its schema, and the policy is asked again if it does not.
func (t *Table) decide(seen migration.Sighting) (migration.Decision, error) {
	d, err := t.policy.Decide(t.stored, seen)
	if err == nil && d.Action == migration.NewVersion && !t.isOutbox() {
		err = t.placeOnSameTopic(d.Version)
		if errors.Is(err, registry.ErrIncompatible) {
			seen.SchemaRefused = true
			d, err = t.policy.Decide(t.stored, seen)
		}
	}
	if err == nil && d.Action == migration.NewTopic {
		err = t.placeOnNewTopic(d.Version)
	}
	return d, err
}

func (t *Table) addVersion(d migration.Decision, opened *openedVersion, at record.Origin) error {
	s, v, previous := t.stored, d.Version, t.Latest()
	v.Position, v.Time = at.Position, time.UnixMicro(at.CommitTime).UTC()
	if !v.IsOutbox() {
		s.Outbox = state.Outbox{}
	} else if !s.IsOutbox() {
		t.becomeOutbox(v)
	}
	s.History = append(s.History, v)
	switch {
	case previous == nil:
	case d.Action == migration.NewTopic:
		s.Partitions, s.Keys = 0, nil
		t.raiseAlarm(fmt.Sprintf("version %d is a breaking change (%s), so the table moved from topic %s to %s", v.Number, d.Difference, previous.Topic, v.Topic))
	default:
		slog.Info("new version", "table", s.Name, "version", v.Number, "class", d.Difference.Class, "changes", d.Difference.String())
	}
	if d.Alarm != "" {
		t.raiseAlarm(d.Alarm)
	}
	for _, c := range v.Shape.Columns {
		if c.Suspect {
			slog.Warn("a column may be one that is left out, so it is too until the next poll", "table", s.Name, "column", c.Name)
			t.askWatcher()
		}
	}
	delete(t.env.reserved, t.Name())
	t.activate(opened)
	t.markChanged()
	return t.announce(v, d.Difference)
}

func (t *Table) announce(v *catalog.Version, d catalog.Difference) error {
	announcement := topics.Announce(v, d)
	value, err := json.Marshal(announcement)
	if err == nil {
		t.env.Writer.Put(t.env.Topics.Lookup(topics.Schemas(t.env.Config.Name)), announcement.RecordKey(), value)
	}
	return err
}

// openedVersion is all that [Table.activate] would otherwise have to wait for, or could fail at.
type openedVersion struct {
	mapping *mapping.Mapping
	route   *emit.Route
	topic   openedTopic
}

func (t *Table) open(v *catalog.Version) (o *openedVersion, err error) {
	o, env := &openedVersion{}, t.env
	if !v.IsOutbox() {
		if o.topic, err = t.openTopic(v); err != nil {
			return nil, err
		}
	}
	if o.mapping, err = mapping.Compile(v); err != nil {
		return nil, fault.Permanent(err, "")
	}
	o.mapping.Unlock(env.Config) // a version with another key is replaced before it publishes a row
	if o.mapping.OnViolation == config.DeadLetter {
		spec := topics.DeadLettersSpec(env.Config)
		if err := t.onTopic(spec, func(ctx context.Context) error { return env.Topics.EnsureOwn(ctx, spec) }); err != nil {
			return nil, err
		}
	}
	by := topics.Publisher{Release: env.Release, Pipeline: env.Config.Name, Database: env.Writer.State().Source.Database}
	if o.route, err = topics.Route(env.Config, v, o.topic.Topic, by); err != nil {
		return nil, fault.Permanent(err, "")
	}
	return o, nil
}

// activate begins to publish the latest version.
func (t *Table) activate(o *openedVersion) {
	topic, lost := t.adopt(o.topic)
	o.route.Topic = &topic
	t.deactivate()
	t.active = &activeVersion{mapping: o.mapping, route: o.route, filler: t.env.LargeValues.NewFiller(toast.Table{
		Mapping: o.mapping, Route: o.route, Stored: t.stored, Partial: t.partial(), Waiter: t.lane, Committed: t.env.Writer.Hurry,
	})}
	t.active.eventTopics, t.active.unfitTopics = map[string]*kafka.Topic{}, map[string]error{}
	if lost {
		slog.Warn("a table's topic was deleted, and is being filled again", "table", t.Name(), "topic", topic.Name)
		t.stored.Refilled = t.env.Writer.Next().Commit
		t.schedule(catalog.Everything("its topic was deleted"))
	}
}

func (t *Table) deactivate() {
	t.backfills.Stop()
	t.unbind()
	t.active, t.enums = nil, nil
}

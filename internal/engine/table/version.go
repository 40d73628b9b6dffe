package table

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"pgcdc/catalog"
	"pgcdc/decode"
	"pgcdc/emit"
	"pgcdc/emit/registry"
	"pgcdc/internal/engine/toast"
	"pgcdc/internal/mapping"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// activeVersion is what it takes to publish rows of the latest version.
type activeVersion struct {
	mapping *mapping.Mapping
	route   *emit.Route
	filler  *toast.Filler
}

// Description is a relation of the stream, and a way to find out more about it.
type Description struct {
	*catalog.Relation
	// Leaf says that it is a partition of the table.
	Leaf bool
	// Doubtful says that columns may have changed hands, even if they have their usual names.
	Doubtful bool
	// Sight finds the shape of its rows.
	Sight func() (migration.Sighting, error)
}

// Bind returns the target for a relation's rows from a position on, or nil if they
// must be passed over. If they do not fit the latest version, it makes one.
func (t *Table) Bind(r Description, at record.Origin) (*decode.Target, error) {
	if err := t.drain(); err != nil {
		return nil, err
	}
	err := t.fit(r, at)
	if problem, ok := errors.AsType[catalog.Problem](err); ok {
		slog.Warn("rows are being passed over, and the table will be copied again", "table", t.Name(), "position", at.Position, "reason", problem.Cause)
		t.Doubt(problem.Cause)
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	t.noteLayout(r.Relation)
	t.dropCachedValues() // a relation is described anew after a rewrite
	return t.active.mapping.Target, nil
}

func (t *Table) fit(r Description, at record.Origin) error {
	if t.active == nil || r.Doubtful || !t.policy.Settings.Made(t.Latest()) || !r.Fits(&t.Latest().Shape, r.Leaf) {
		seen, err := r.Sight()
		if err == nil {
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
	return migration.CheckFormerNames(cfg, st, t.Name(), t.stored.History.Trace(seen.Shape), relations...)
}

// migrate carries out the policy's decision on a sighting. The table must have been
// drained. If it cannot be published as it was seen, the error is a [catalog.Problem].
func (t *Table) migrate(seen migration.Sighting, at record.Origin) error {
	if err := t.checkSecrets(seen); err != nil {
		return err
	}
	d, err := t.decide(seen)
	switch {
	case err != nil:
	case d.Action == migration.Stop:
		err = t.stopAt(d)
	case d.Action == migration.Keep && seen.Fingerprint == nil:
		err = t.amend(t.Latest().Shape) // the stream knows no better
	case d.Action == migration.Keep:
		err = t.amend(d.Version.Shape)
	default:
		err = t.addVersion(d, at)
	}
	if err != nil {
		return err
	}
	return t.repair(d)
}

// decide also gives a new version its topic and schema ids. Only trying shows whether
// the registry takes its schema, and the policy is asked again if it does not.
func (t *Table) decide(seen migration.Sighting) (migration.Decision, error) {
	d, err := t.policy.Decide(t.stored, seen)
	if err == nil && d.Action == migration.NewVersion {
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

// stopAt commits what came before a breaking change.
func (t *Table) stopAt(d migration.Decision) error {
	writer := t.env.Writer
	if err := writer.CommitNow(); err != nil {
		return err
	}
	return fault.Permanent(fmt.Errorf("table %s has a breaking change at %s: %s", t.Name(), writer.Point().Position, d.Difference), d.Fix)
}

// amend fills in what the catalog knows of the latest version and its rows did not show.
func (t *Table) amend(shape catalog.Shape) error {
	amended := *t.Latest()
	if t.active != nil && reflect.DeepEqual(amended.Shape, shape) {
		return nil
	}
	amended.Shape = shape
	t.stored.History[amended.Number-1] = &amended
	t.markChanged()
	return t.activate()
}

func (t *Table) addVersion(d migration.Decision, at record.Origin) error {
	s, v, previous := t.stored, d.Version, t.Latest()
	v.Position, v.Time = at.Position, time.UnixMicro(at.CommitTime).UTC()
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
	if err := t.activate(); err != nil {
		return err
	}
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

// activate prepares to publish the latest version.
func (t *Table) activate() error {
	v, cfg := t.Latest(), t.env.Config
	if err := t.admitTopic(t.specOf(v)); err != nil {
		return err
	}
	m, err := mapping.Compile(v)
	if err != nil {
		return fault.Permanent(err, "")
	}
	topic, lost, err := t.openTopic(v)
	if err != nil {
		return err
	}
	route, err := topics.Route(cfg, v, topic, topics.Publisher{Release: t.env.Release, Pipeline: cfg.Name, Database: t.env.Writer.State().Source.Database})
	if err != nil {
		return fault.Permanent(err, "")
	}
	t.deactivate()
	t.active = &activeVersion{mapping: m, route: route, filler: t.env.LargeValues.NewFiller(m)}
	if lost {
		slog.Warn("a table's topic was deleted, and is being filled again", "table", t.Name(), "topic", v.Topic)
		t.stored.Refilled = t.env.Writer.Next().Commit
		t.schedule(catalog.Everything("its topic was deleted"))
	}
	return nil
}

func (t *Table) deactivate() {
	t.backfills.Stop()
	t.unbind()
	t.active, t.enums = nil, nil
}

// unbind makes the next row of each of the table's relations ask for a target again.
func (t *Table) unbind() {
	if t.active != nil {
		t.env.Decoder.Unbind(t.active.mapping.Target)
	}
}

func (t *Table) dropCachedValues() { t.active.filler = t.env.LargeValues.NewFiller(t.active.mapping) }

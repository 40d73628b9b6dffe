package engine

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"time"

	"pgcdc/catalog"
	"pgcdc/emit/registry"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

// adopt makes a shape the table's own from a position on. The table must have no
// rows waiting. If its settings do not fit the shape, the error is a [catalog.Problem].
func (s *session) adopt(t *table, shape catalog.Shape, at record.Origin) error {
	if err := migration.CheckFormerNames(s.cfg, s.state, t.Name, shape.OID); err != nil {
		return err
	}
	v, d, err := t.settings.Plan(t.Name, t.History, shape)
	if err != nil {
		return err
	}
	previous := t.History.Latest()
	if previous != nil && d.Class == catalog.Unchanged {
		return s.amend(t, v.Shape)
	}
	if v, err = s.place(t, v, &d); err != nil {
		return err
	}
	v.Position, v.Time = at.Position, time.UnixMicro(at.CommitTime).UTC()
	t.History = append(t.History, v)
	moved := previous != nil && v.Topic != previous.Topic
	if moved {
		t.Partitions, t.Keys = 0, nil
		t.Alarm = fmt.Sprintf("version %d is a breaking change (%s), so the table moved from topic %s to %s", v.Number, d, previous.Topic, v.Topic)
		slog.Error("breaking change", "table", t.Name, "alarm", t.Alarm, "fix", "move its consumers, then run: pgcdc schema accept "+t.Name.Argument())
	} else if previous != nil {
		slog.Info("new version", "table", t.Name, "version", v.Number, "class", d.Class, "changes", d.String())
	}
	if err := s.activate(t); err != nil {
		return err
	}
	switch {
	case moved:
		s.schedule(t, catalog.Everything("it has a new topic"))
	case previous != nil && (d.Class == catalog.Breaking || t.poll != nil || mapping.Outdates(previous, v)):
		s.repair(t, catalog.Everything("what is published of it changed"))
	}
	s.touch(t)
	return s.announce(v, d)
}

// amend fills in what the catalog knows of the latest version and its rows did not show.
func (s *session) amend(t *table, shape catalog.Shape) error {
	amended := *t.History.Latest()
	if t.mapping != nil && reflect.DeepEqual(amended.Shape, shape) {
		return nil
	}
	amended.Shape = shape
	t.History[len(t.History)-1] = &amended
	s.touch(t)
	return s.activate(t)
}

// place chooses a version's topic and registers its schemas there.
func (s *session) place(t *table, v *catalog.Version, d *catalog.Difference) (*catalog.Version, error) {
	policy := s.cfg.OnBreakingChange
	if len(t.History) == 0 {
		return v, s.placeOnNewTopic(t, v, 1)
	}
	// No topic can hold two kinds of key.
	if d.Class != catalog.Breaking || policy == config.BreakSameTopic && !d.KeyChanged {
		if err := s.admitTopic(t, s.specOf(v)); err != nil {
			return nil, err
		}
		v.KeyID = t.History.Latest().KeyID
		err := s.schemas.register(s.ctx, s.state, v)
		if !errors.Is(err, registry.ErrIncompatible) {
			return v, err
		}
		d.Refuse("the registry refuses its schema")
		if policy == config.BreakSameTopic {
			return nil, s.stopAt(t, *d, "relax the registry's compatibility for "+v.Topic+"-value, or set on_breaking_change: new-topic")
		}
	}
	if policy == config.Stop {
		return nil, s.stopAt(t, *d, "set on_breaking_change to new-topic or same-topic, and start again; nothing is lost meanwhile")
	}
	fresh, err := t.settings.PlanAfresh(t.Name, t.History, v.Shape)
	if err != nil {
		return nil, err
	}
	return fresh, s.placeOnNewTopic(t, fresh, v.Generation+1)
}

// stopAt commits what came before a breaking change.
func (s *session) stopAt(t *table, d catalog.Difference, fix string) error {
	if err := s.commitNow(); err != nil {
		return err
	}
	return fatalf("table %s has a breaking change at %s: %s\n  fix: %s", t.Name, s.position, d, fix)
}

func (s *session) placeOnNewTopic(t *table, v *catalog.Version, generation int) (err error) {
	if v.Generation, v.Topic = generation, t.reserved; v.Topic == "" {
		v.Topic = topics.Name(s.cfg.Name, t.Name, generation, s.takenTopics())
	}
	spec := s.specOf(v)
	if previous := t.History.Latest(); previous != nil {
		if spec, err = topics.SuccessorSpec(s.ctx, s.cfg, s.kafka, previous, v.Topic, len(v.Key) > 0); err != nil {
			return err
		}
	}
	if err := s.admitTopic(t, spec); err != nil {
		return err
	}
	if err := s.createTopics(s.ctx, spec); err != nil {
		return err
	}
	err = s.schemas.register(s.ctx, s.state, v)
	if errors.Is(err, registry.ErrIncompatible) {
		// An expired table of the same name may have left them, so only this table waits.
		return catalog.Problem{
			Kind:  topics.Foreign,
			Cause: fmt.Sprintf("topic %s has schemas from elsewhere in the registry, which refuses those of %s", v.Topic, t.Name),
			Fix:   fmt.Sprintf("delete the subjects %[1]s-key and %[1]s-value and restart, or give the pipeline another name", v.Topic),
		}
	}
	t.reserved = ""
	return err
}

func (s *session) announce(v *catalog.Version, d catalog.Difference) error {
	announcement := topics.Announce(v, d)
	value, err := json.Marshal(announcement)
	if err == nil {
		s.emitter.Put(s.topics[topics.Schemas(s.cfg.Name)], announcement.RecordKey(), value)
	}
	return err
}

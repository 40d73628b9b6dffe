package table

import (
	"errors"
	"fmt"

	"pgcdc/catalog"
	"pgcdc/emit/kafka"
	"pgcdc/emit/registry"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

// Refusal is why a table cannot have a topic. It stands until [Set.LiftRefusal], so
// that the topic is not read again for each of the table's rows.
type Refusal struct {
	Table record.Table
	Spec  kafka.TopicSpec
	// UsedID is the id of the topic that the table has used, if any.
	UsedID  string
	problem catalog.Problem
}

func (t *Table) specOf(v *catalog.Version) kafka.TopicSpec {
	return topics.TableSpec(t.env.Config, v.Topic, len(v.Key) > 0)
}

// admitTopic fails with a [catalog.Problem] if a topic exists that the table must not write to.
func (t *Table) admitTopic(spec kafka.TopicSpec) error {
	if r := t.refusal; r != nil && r.Spec.Name == spec.Name && topics.Compacted(r.Spec.Settings) == topics.Compacted(spec.Settings) {
		return r.problem
	}
	t.refusal = nil
	err := t.env.Topics.Admit(t.env.ctx, spec, t.stored.TopicID)
	if problem, refused := errors.AsType[catalog.Problem](err); refused {
		t.refusal = &Refusal{t.Name(), spec, t.stored.TopicID, problem}
	}
	return err
}

func (t *Table) placeOnSameTopic(v *catalog.Version) error {
	if err := t.admitTopic(t.specOf(v)); err != nil {
		return err
	}
	v.KeyID = t.Latest().KeyID // the keys' bytes must not change
	return t.env.Schemas.Register(t.env.ctx, t.env.Writer.State(), v)
}

func (t *Table) placeOnNewTopic(v *catalog.Version) (err error) {
	env := t.env
	v.Topic = env.reserved[t.Name()]
	if v.Topic == "" {
		v.Topic = topics.Name(env.Config.Name, t.Name(), v.Generation, env.takenTopics())
	}
	spec := t.specOf(v)
	if previous := t.Latest(); previous != nil {
		if spec, err = topics.SuccessorSpec(env.ctx, env.Config, env.Kafka, previous, v.Topic, len(v.Key) > 0); err != nil {
			return err
		}
	}
	if err := t.admitTopic(spec); err != nil {
		return err
	}
	if err := env.Topics.Create(env.ctx, spec); err != nil {
		return err
	}
	err = env.Schemas.Register(env.ctx, env.Writer.State(), v)
	if errors.Is(err, registry.ErrIncompatible) {
		// An expired table of the same name may have left them, so only this table waits.
		return catalog.Problem{
			Kind:  topics.Foreign,
			Cause: fmt.Sprintf("topic %s has schemas from elsewhere in the registry, which refuses those of %s", v.Topic, t.Name()),
			Fix:   fmt.Sprintf("delete the subjects %[1]s-key and %[1]s-value and restart, or give the pipeline another name", v.Topic),
		}
	}
	delete(env.reserved, t.Name())
	return err
}

// openTopic returns a version's topic with the partitions that it had at first, so that
// no key moves if more are added. lost says that the topic with the table's records is gone.
func (t *Table) openTopic(v *catalog.Version) (topic kafka.Topic, lost bool, err error) {
	s, directory := t.stored, t.env.Topics
	found := directory.Lookup(v.Topic)
	lost = s.Partitions > 0 && (found == nil || found.Partitions < s.Partitions || topics.Replaced(s.TopicID, found.ID))
	if err := directory.Create(t.env.ctx, t.specOf(v)); err != nil {
		return topic, false, err
	}
	topic = *directory.Lookup(v.Topic)
	lost = lost && (s.TopicID == "" || s.TopicID != topic.ID) // a broker that lags may have missed it
	if s.Partitions == 0 || lost {
		s.Partitions, s.TopicID, s.Emptied = topic.Partitions, "", nil
	}
	if s.TopicID == "" && topic.ID != "" {
		s.TopicID = topic.ID
		t.env.Writer.State().Touch(s)
	}
	topic.Partitions = s.Partitions
	return topic, lost, nil
}

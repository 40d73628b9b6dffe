package table

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/semaphore"

	"pgcdc/catalog"
	"pgcdc/emit/kafka"
	"pgcdc/emit/registry"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/fault"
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
	return topics.TableSpec(t.env.Config, v.Table, v.Topic, len(v.Key) > 0)
}

// onTopic runs a call of the directory, which asks Kafka unless it has admitted the topic.
func (t *Table) onTopic(spec kafka.TopicSpec, call func(context.Context) error) error {
	if t.env.Topics.Lookup(spec.Name) != nil {
		return call(t.env.ctx)
	}
	return t.askKafka(call)
}

// askKafka gives a refusal as a [catalog.Problem], so that it holds up only this table.
func (t *Table) askKafka(call func(context.Context) error) error {
	err := t.lane.Insist("its topic", within(t.env.topicCalls, call))
	if errors.Is(err, kafka.ErrTopicRefused) {
		cause, fix := fault.Split(err)
		return catalog.Problem{Kind: topics.Unfit, Cause: fmt.Sprintf("table %s cannot have its topic: %s", t.Name(), cause), Fix: fix}
	}
	return err
}

// within has work wait for a place among some.
func within(places *semaphore.Weighted, work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		if err := places.Acquire(ctx, 1); err != nil {
			return err
		}
		defer places.Release(1)
		return work(ctx)
	}
}

func (t *Table) createTopic(spec kafka.TopicSpec) error {
	return t.noteRefusal(spec, t.onTopic(spec, func(ctx context.Context) error { return t.env.Topics.Create(ctx, spec) }))
}

func (t *Table) register(v *catalog.Version) error {
	env := t.env
	register := func(ctx context.Context) error { return env.Schemas.Register(ctx, env.Writer.State(), v) }
	if env.Schemas.External() && v.Registered() {
		return t.lane.Insist("the schema registry", within(env.registryCalls, register))
	}
	return register(env.ctx)
}

// admitTopic fails with a [catalog.Problem] if a topic exists that the table must not write to.
func (t *Table) admitTopic(spec kafka.TopicSpec) error {
	if r := t.refusal; r != nil && r.Spec.Name == spec.Name && topics.Compacted(r.Spec.Settings) == topics.Compacted(spec.Settings) {
		return r.problem
	}
	t.refusal = nil
	usedID := t.stored.TopicID
	return t.noteRefusal(spec, t.onTopic(spec, func(ctx context.Context) error { return t.env.Topics.Admit(ctx, spec, usedID) }))
}

func (t *Table) noteRefusal(spec kafka.TopicSpec, err error) error {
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
	return t.register(v)
}

func (t *Table) placeOnNewTopic(v *catalog.Version) (err error) {
	env := t.env
	if env.reserved[t.Name()] == "" {
		name, err := topics.Name(env.Config, t.Name(), v.Generation, env.takenTopics())
		if err != nil {
			return err
		}
		env.reserved[t.Name()] = name
	}
	v.Topic = env.reserved[t.Name()]
	spec := t.specOf(v)
	if previous := t.Latest(); previous != nil {
		err = t.askKafka(func(ctx context.Context) (err error) {
			spec, err = topics.SuccessorSpec(ctx, env.Config, env.Kafka, previous, v.Topic, len(v.Key) > 0)
			return err
		})
		if err != nil {
			return err
		}
	}
	if err := t.admitTopic(spec); err != nil {
		return err
	}
	if err := t.createTopic(spec); err != nil {
		return err
	}
	err = t.register(v)
	if errors.Is(err, registry.ErrIncompatible) {
		// An expired table of the same name may have left them, so only this table waits.
		return catalog.Problem{
			Kind:  topics.Foreign,
			Cause: fmt.Sprintf("topic %s has schemas from elsewhere in the registry, which refuses those of %s", v.Topic, t.Name()),
			Fix:   fmt.Sprintf("delete the subjects %[1]s-key and %[1]s-value and restart, or give the pipeline another name", v.Topic),
		}
	}
	return err
}

// openedTopic is a version's topic, which exists. found says that it did before.
type openedTopic struct {
	kafka.Topic
	found bool
}

func (t *Table) openTopic(v *catalog.Version) (opened openedTopic, err error) {
	spec := t.specOf(v)
	if err := t.admitTopic(spec); err != nil {
		return opened, err
	}
	opened.found = t.env.Topics.Lookup(v.Topic) != nil
	if err := t.createTopic(spec); err != nil {
		return opened, err
	}
	topic := t.env.Topics.Lookup(v.Topic)
	if topic == nil {
		return opened, fmt.Errorf("topic %s has been deleted", v.Topic)
	}
	opened.Topic = *topic
	return opened, nil
}

// adopt returns the topic with the partitions that it had at first, so that no key moves if
// more are added. lost says that the topic with the table's records is gone.
func (t *Table) adopt(opened openedTopic) (topic kafka.Topic, lost bool) {
	s, topic := t.stored, opened.Topic
	lost = s.Partitions > 0 && (!opened.found || topic.Partitions < s.Partitions || topics.Replaced(s.TopicID, topic.ID))
	lost = lost && (s.TopicID == "" || s.TopicID != topic.ID) // a broker that lags may have missed it
	if s.Partitions == 0 || lost {
		s.Partitions, s.TopicID, s.Emptied = topic.Partitions, "", nil
	}
	if s.TopicID == "" && topic.ID != "" {
		s.TopicID = topic.ID
		t.env.Writer.State().Touch(s)
	}
	topic.Partitions = s.Partitions
	return topic, lost
}

// topicUsed reports whether a topic has ever had a record.
func (t *Table) topicUsed(name string) (used bool, err error) {
	err = t.askKafka(func(ctx context.Context) error {
		spans, err := t.env.Kafka.Offsets(ctx, name)
		used = slices.ContainsFunc(spans, func(span kafka.Span) bool { return span.End > 0 })
		return err
	})
	return used, err
}

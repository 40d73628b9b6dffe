package engine

import (
	"context"
	"errors"
	"log/slog"
	"slices"

	"pgcdc/catalog"
	"pgcdc/emit/kafka"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/store/topics"
)

// reserveTopics makes the topics of many new tables with one request.
func (s *session) reserveTopics(findings []watch.Finding) error {
	var specs []kafka.TopicSpec
	var names []string
	taken := s.takenTopics()
	for _, f := range findings {
		if t := s.table(f.Name); f.Table != nil && len(f.Table.Problems) == 0 && len(t.History) == 0 && t.reserved == "" {
			t.reserved = topics.Name(s.cfg.Name, t.Name, 1, taken)
			taken, names = append(taken, t.reserved), append(names, t.reserved)
			specs = append(specs, topics.TableSpec(s.cfg, t.reserved, len(f.Table.Shape.Key) > 0 || t.poll != nil))
		}
	}
	if len(specs) == 0 {
		return nil
	}
	// A topic that exists is vetted when its table is placed on it.
	existing, err := s.kafka.DescribeTopics(s.ctx, names...)
	if err != nil {
		return err
	}
	return s.createTopics(s.ctx, slices.DeleteFunc(specs, func(spec kafka.TopicSpec) bool { return existing[spec.Name].Name != "" })...)
}

func (s *session) takenTopics() (names []string) {
	for _, t := range s.ordered {
		if names = append(names, t.Topics()...); t.reserved != "" {
			names = append(names, t.reserved)
		}
	}
	return names
}

// refusal is why a table cannot have its topic.
type refusal struct {
	spec    kafka.TopicSpec
	problem catalog.Problem
}

// admitTopic lets the session write to a table's topic, if that exists, or fails
// with a [catalog.Problem]. A refusal stands until watchTopics sees its cause go.
func (s *session) admitTopic(t *table, spec kafka.TopicSpec) error {
	if t.refusal != nil && t.refusal.spec.Name == spec.Name && topics.Compacted(t.refusal.spec.Settings) == topics.Compacted(spec.Settings) {
		return t.refusal.problem
	}
	t.refusal = nil
	var err error
	if known := s.topics[spec.Name]; known != nil {
		err = topics.RequireFit(s.cfg, *known, spec)
	} else {
		err = s.admit(s.ctx, spec, t.TopicID)
	}
	if problem, refused := errors.AsType[catalog.Problem](err); refused {
		t.refusal = &refusal{spec, problem}
		delete(s.topics, spec.Name)
	}
	return err
}

func (s *session) admit(ctx context.Context, spec kafka.TopicSpec, usedID string) error {
	topic, err := s.vetTopic(ctx, spec, usedID)
	if topic != nil && err == nil {
		s.topics[spec.Name] = topic
	}
	return err
}

// vetTopic returns nil for a topic that does not exist. It does not read the one
// with the id that the pipeline has used. Any goroutine may call it.
func (s *session) vetTopic(ctx context.Context, spec kafka.TopicSpec, usedID string) (*kafka.Topic, error) {
	described, err := s.kafka.DescribeTopics(ctx, spec.Name)
	topic, exists := described[spec.Name]
	if !exists {
		return nil, err
	}
	if usedID != "" && topic.ID == usedID {
		return &topic, topics.RequireFit(s.cfg, topic, spec)
	}
	err = topics.Vet(ctx, s.cfg, s.kafka, topic, spec)
	if errors.Is(err, kafka.ErrNoTopic) {
		return nil, nil // it has just been deleted, as the fix for a foreign topic advises
	}
	return &topic, err
}

// openTopic returns a version's topic with the partitions that it had at first,
// so that no key moves if more are added.
func (s *session) openTopic(t *table, v *catalog.Version) (*kafka.Topic, error) {
	found := s.topics[v.Topic]
	lost := t.Partitions > 0 && (found == nil || found.Partitions < t.Partitions || replaced(t.TopicID, found.ID))
	if err := s.createTopics(s.ctx, s.specOf(v)); err != nil {
		return nil, err
	}
	topic := *s.topics[v.Topic]
	lost = lost && (t.TopicID == "" || t.TopicID != topic.ID) // a broker that lags may have missed it
	if t.Partitions == 0 || lost {
		t.Partitions, t.TopicID, t.Emptied = topic.Partitions, "", nil
	}
	if t.TopicID == "" && topic.ID != "" {
		t.TopicID = topic.ID
		s.state.Touch(t.Table)
	}
	if lost {
		slog.Warn("a table's topic was deleted, and is being filled again", "table", t.Name, "topic", v.Topic)
		t.Refilled = later(s.resumed, s.position).Commit
		s.schedule(t, catalog.Everything("its topic was deleted"))
	}
	topic.Partitions = t.Partitions
	return &topic, nil
}

func replaced(id, now string) bool { return id != "" && now != "" && id != now }

func (s *session) specOf(v *catalog.Version) kafka.TopicSpec {
	return topics.TableSpec(s.cfg, v.Topic, len(v.Key) > 0)
}

// ensureTopics prepares the pipeline's own topics, and refuses one of another
// program that it would write notices to. Reading the state shows whose that is,
// and the pipeline never writes requests.
func (s *session) ensureTopics(ctx context.Context, specs ...kafka.TopicSpec) error {
	for _, spec := range specs {
		if s.topics[spec.Name] != nil || spec.Name == topics.State(s.cfg.Name) || spec.Name == topics.Control(s.cfg.Name) {
			continue
		}
		switch err := s.admit(ctx, spec, ""); {
		case is[catalog.Problem](err):
			return fatalf("%s", err.Error()) // It is no one table's problem.
		case err != nil:
			return err
		}
	}
	return s.createTopics(ctx, specs...)
}

// createTopics makes those of the topics that the session has not admitted.
func (s *session) createTopics(ctx context.Context, specs ...kafka.TopicSpec) error {
	specs = slices.DeleteFunc(specs, func(spec kafka.TopicSpec) bool { return s.topics[spec.Name] != nil })
	if len(specs) == 0 {
		return nil
	}
	made, err := s.kafka.EnsureTopics(ctx, specs...)
	for _, topic := range made {
		s.topics[topic.Name] = &topic
	}
	if errors.Is(err, kafka.ErrTooFewBrokers) && s.state.Exists() {
		return errors.New(err.Error()) // there were enough for the state, so it is worth waiting
	}
	return err
}

package engine

import (
	"fmt"
	"maps"
	"slices"

	"pgcdc/catalog"
	"pgcdc/internal/store/topics"
)

// await has the loop call apply, from another goroutine, and reports whether it did.
func (s *session) await(apply func()) bool {
	applied := make(chan struct{})
	s.post(func() error {
		apply()
		close(applied)
		return nil
	})
	select {
	case <-applied:
		return true
	case <-s.ctx.Done():
		return false
	}
}

// watchTopics notices what others do to the topics. A write would not show that a
// topic has been made anew.
func (s *session) watchTopics() error {
	known, refused := map[string]string{}, map[*table]func() error{}
	listed := s.await(func() {
		for name, topic := range s.topics {
			known[name] = topic.ID
		}
		for _, t := range s.ordered {
			if t.refusal != nil && !t.Absent {
				spec, usedID := t.refusal.spec, t.TopicID
				refused[t] = func() error {
					_, err := s.vetTopic(s.ctx, spec, usedID)
					return err
				}
			}
		}
	})
	if !listed {
		return nil
	}
	ids, err := s.kafka.TopicIDs(s.ctx, slices.Collect(maps.Keys(known))...)
	if err != nil {
		return err
	}
	for name, id := range known {
		if now, exists := ids[name]; !exists || replaced(id, now) {
			s.post(func() error { return s.loseTopic(name) })
		}
	}
	for t, vetAgain := range refused {
		switch err := vetAgain(); {
		case err == nil:
			s.await(func() {
				t.refusal = nil
				s.watcher.Know(t.Name, nil)
			})
		case !is[catalog.Problem](err):
			return err
		}
	}
	return nil
}

// loseTopic ends the session if a deleted topic is in use, so that the next one
// makes it again and fills it.
func (s *session) loseTopic(name string) error {
	writesTo := func(t *table) bool { return t.route != nil && t.route.Topic.Name == name }
	if slices.Contains(topics.Own(s.cfg.Name), name) || slices.ContainsFunc(s.ordered, writesTo) {
		return fmt.Errorf("topic %s has been deleted", name)
	}
	delete(s.topics, name)
	return nil
}

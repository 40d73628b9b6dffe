package engine

import (
	"context"
	"errors"
	"maps"
	"slices"

	"pgcdc/catalog"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/store/topics"
)

// topicWatcher notices what others do to the topics. Kafka accepts writes to a topic
// that was deleted and made again, so only its id shows that the records are gone.
type topicWatcher struct {
	cfg    *config.Config
	kafka  *kafka.Client
	events chan<- event
}

func (w *topicWatcher) look(ctx context.Context) error {
	reply := make(chan topicsInUse, 1)
	if !send(ctx, w.events, topicsAsked{reply}) {
		return nil
	}
	inUse := <-reply
	ids, err := w.kafka.TopicIDs(ctx, slices.Collect(maps.Keys(inUse.ids))...)
	if err != nil {
		return err
	}
	for name, id := range inUse.ids {
		if now, exists := ids[name]; !exists || topics.Replaced(id, now) {
			send(ctx, w.events, topicDeleted{name})
		}
	}
	for _, r := range inUse.refusals {
		_, err := topics.FindAndVet(ctx, w.cfg, w.kafka, r.Spec, r.UsedID)
		if err == nil {
			send(ctx, w.events, topicFreed{r.Table})
		} else if !is[catalog.Problem](err) && !errors.Is(err, kafka.ErrTopicRefused) {
			return err
		}
	}
	return nil
}

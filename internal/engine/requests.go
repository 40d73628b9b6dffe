package engine

import (
	"encoding/json"
	"log/slog"

	"pgcdc/catalog"
	"pgcdc/emit/kafka"
	"pgcdc/internal/store/requests"
	"pgcdc/internal/store/topics"
)

func (s *session) followRequests(next int64) error {
	topic := topics.Control(s.cfg.Name)
	spans, err := s.kafka.Offsets(s.ctx, topic)
	if err != nil {
		return err
	}
	if next > spans[0].End { // the topic was made anew
		next = 0
		s.post(func() error {
			s.state.Checkpoint.Control, s.commits.wanted = 0, true
			return nil
		})
	}
	return s.kafka.Follow(s.ctx, topic, 0, next, func(r kafka.Record) error {
		var request requests.Request
		if err := json.Unmarshal(r.Value, &request); err != nil || request.Format != requests.Format {
			slog.Warn("ignoring a request that this release cannot read", "topic", topic, "offset", r.Offset)
			request = requests.Request{}
		}
		s.post(func() error { return s.handle(request, r.Offset) })
		return nil
	})
}

// handle takes a request on. The command that made it watches the state for the rest.
func (s *session) handle(r requests.Request, offset int64) error {
	s.state.Checkpoint.Control, s.commits.wanted = offset+1, true
	t := s.tables[r.Table]
	switch {
	case t == nil:
	case r.Action == requests.Accept:
		t.Alarm = ""
		s.touch(t)
	case t.Absent || t.mapping == nil:
	case r.Action == requests.Snapshot:
		s.schedule(t, catalog.Everything("it was asked for"))
	case r.Action == requests.Repair || r.Action == requests.Retry:
		return s.handleKeys(t, r, offset)
	}
	return nil
}

func (s *session) handleKeys(t *table, r requests.Request, offset int64) error {
	if r.Action == requests.Retry {
		topic, err := s.deadLetters()
		if err != nil {
			return err
		}
		for _, k := range r.Keys {
			s.emitter.Put(topic, topics.DeadLetter{Table: t.Name, Key: k.Values}.RecordKey(), nil)
		}
	}
	if r.Topic != t.route.Topic.Name {
		return nil // the keys are of an earlier topic, and the present one was filled since
	}
	for i := range r.Keys {
		r.Keys[i].Request = offset + 1
		if len(t.mapping.Key) > 0 && len(r.Keys[i].Values) != len(t.mapping.Key) {
			slog.Warn("ignoring a request whose keys do not fit the table", "table", t.Name, "offset", offset)
			return nil
		}
	}
	s.queueKeys(t, r.Keys)
	return nil
}

package engine

import (
	"errors"
	"time"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/emit/avro"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/engine/backfill"
	"pgcdc/internal/engine/toast"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// table is a table's state, and what a session needs to publish it.
type table struct {
	*state.Table
	settings mapping.Settings
	poll     *config.Poll
	// resume is the first position that earlier sessions did not publish.
	resume record.Position

	// These serve the latest version, and are nil if there is none.
	mapping *mapping.Mapping
	route   *emit.Route
	filler  *toast.Filler
	// reserved is the topic made ready for the first version.
	reserved string
	refusal  *refusal

	// pending are decoded rows that have not been published. Between flushes they
	// own their memory, of which they hold heldBytes.
	pending   []record.Change
	heldBytes int
	retryFill time.Time

	running  map[backfill.Job]*running
	log      *logCopy
	lookback *backfill.Lookback
	retryJob time.Time
	nextPoll time.Time
	counts   *tableCounts
}

// table returns the named table, and adds it if it is new.
func (s *session) table(name record.Table) *table {
	if s.tables[name] == nil {
		t := &table{
			Table: s.state.Table(name), settings: mapping.SettingsOf(s.cfg, name), poll: s.cfg.For(name).Poll, resume: s.resumed,
			running: map[backfill.Job]*running{}, lookback: &backfill.Lookback{}, counts: s.report.countsOf(name),
		}
		s.tables[name], s.ordered = t, append(s.ordered, t)
	}
	return s.tables[name]
}

func (s *session) touch(t *table) {
	at := later(s.resumed, s.position).Commit
	if !s.decoder.InTransaction() {
		at-- // between transactions, the position is one past all that is published
	}
	t.Settle(at)
	s.state.Touch(t.Table)
}

func (s *session) loadTables() error {
	var names []string
	for _, stored := range s.state.Sorted() {
		if t := s.table(stored.Name); len(t.History) > 0 && !t.Absent {
			names = append(names, t.History.Latest().Topic)
		}
	}
	for _, behind := range s.state.Checkpoint.Behind {
		s.table(behind.Table).resume = behind.Next
	}
	existing, err := s.kafka.DescribeTopics(s.ctx, names...)
	if err != nil {
		return err
	}
	for _, t := range s.ordered {
		s.watcher.KnowHistory(t.Name, t.History)
		if t.Absent {
			continue
		}
		if len(t.History) > 0 {
			if err := s.reactivate(t, existing); err != nil {
				return err
			}
		}
		// A table that the watcher does not know is looked at in any case.
		var known *catalog.Table
		if t.Fingerprint != nil && t.settings.Made(t.History.Latest()) && t.poll == nil && len(t.Problems) == 0 {
			known = &catalog.Table{Fingerprint: *t.Fingerprint}
		}
		s.watcher.Know(t.Name, known)
	}
	return nil
}

// reactivate activates a table of an earlier session, unless its topic is refused.
func (s *session) reactivate(t *table, existing map[string]kafka.Topic) error {
	if topic, exists := existing[t.History.Latest().Topic]; exists && !replaced(t.TopicID, topic.ID) {
		s.topics[topic.Name] = &topic
	}
	err := s.activate(t)
	if problem, refused := errors.AsType[catalog.Problem](err); refused && t.refusal != nil {
		s.forget(t, problem.Cause)
		return nil
	}
	return err
}

// activate prepares to publish a table's latest version.
func (s *session) activate(t *table) error {
	v := t.History.Latest()
	if err := s.admitTopic(t, s.specOf(v)); err != nil {
		return err
	}
	m, err := mapping.Compile(v)
	if err != nil {
		return fault.Permanent(err, "")
	}
	codec, err := topics.Codec(v, avro.Source{Release: s.options.Release, Pipeline: s.cfg.Name, Database: s.state.Source.Database})
	if err != nil {
		return fault.Permanent(err, "")
	}
	s.deactivate(t)
	t.mapping, t.filler = m, toast.NewFiller(s.cache, s.db, m)
	topic, err := s.openTopic(t, v)
	t.route = &emit.Route{Table: t.Name, Topic: topic, Codec: codec, OmitOversized: s.cfg.OnOversized == config.Omit}
	return err
}

// deactivate undoes activate. The table must have no rows waiting.
func (s *session) deactivate(t *table) {
	s.stopJobs(t)
	if t.mapping != nil {
		s.decoder.Unbind(t.mapping.Target)
	}
	t.mapping, t.route, t.filler = nil, nil, nil
}

// forget notes that some of a table's changes are not being published. It is
// copied again when the watcher next finds it in good order.
func (s *session) forget(t *table, reason string) {
	s.stopJobs(t)
	if t.Fingerprint != nil || t.Forgotten == "" && len(t.History) > 0 {
		t.Fingerprint, t.Forgotten = nil, reason
		s.touch(t)
	}
}

// recheck forgets a table on the stream's evidence, which the watcher may never see.
func (s *session) recheck(t *table, reason string) {
	s.forget(t, reason)
	s.watcher.Know(t.Name, nil)
}

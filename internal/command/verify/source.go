package verify

import (
	"errors"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/state"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// source is a table under the mapping of its latest version.
type source struct {
	*relation
	state   *state.Table
	version *catalog.Version
	mapping *mapping.Mapping
	poll    *config.Poll
	// key is in the topic's order.
	key []catalog.Column
}

func newSource(v *verifier, t *state.Table, now *catalog.Table) (*source, error) {
	m, err := mapping.Compile(t.History.Latest())
	if err != nil {
		return nil, err
	}
	m.Unlock(v.cfg)
	if err := m.RequireKey(v.cfg); err != nil {
		return nil, err
	}
	s := &source{relation: &relation{db: v.db, table: now, target: m.Target}, state: t, version: m.Version, mapping: m}
	for _, i := range m.Key {
		s.key = append(s.key, m.Target.Columns()[i])
	}
	if t.Poll.Column == "" {
		return s, nil
	}
	s.poll = v.cfg.For(t.Name).Poll
	if s.poll == nil {
		return nil, fault.Advise(errors.New("the pipeline polls it, and these settings do not"), "give the pipeline's config file")
	}
	for _, name := range append([]string{t.Poll.Column}, s.version.Shape.Key...) {
		s.conditions = append(s.conditions, record.Identifier(name)+" IS NOT NULL")
	}
	return s, nil
}

// published returns a function that takes a row of the table, and calls each with that
// row as it would be published. diverted says that it would go to the dead letters.
func (s *source) published(each func(row record.Row, diverted bool) error) func(record.Row) error {
	return func(row record.Row) error {
		published, violates := s.mapping.Preview(row)
		if !published.Exists() {
			return nil
		}
		return each(published, violates && s.mapping.OnViolation == config.DeadLetter)
	}
}

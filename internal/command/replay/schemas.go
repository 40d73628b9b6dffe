package replay

import (
	"context"
	"errors"
	"log/slog"

	"pgcdc/catalog"
	"pgcdc/emit/registry"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record/fault"
)

// schemas makes the schemas of a prefix's records resolvable. They are the live
// ones, to which the live registry gives the live ids under any subject.
type schemas struct {
	state    *state.State
	external *registry.Client // nil keeps them in the state
	ids      map[subjectID]int32
	versions map[string]int
}

// subjectID is a live id in one of the prefix's subjects.
type subjectID struct {
	subject string
	live    int32
}

func (p *prefix) newSchemas() (s *schemas, err error) {
	s = &schemas{state: p.state, ids: map[subjectID]int32{}, versions: map[string]int{}}
	s.external, p.state.Source.Registry, err = p.env.Config.RegistryClient()
	return s, err
}

// assign sets the ids of the prefix's copy of a live version.
func (s *schemas) assign(ctx context.Context, live, v *catalog.Version) error {
	if !live.Registered() {
		return nil
	}
	key, value, err := topics.SchemasOf(live)
	if err == nil && key != "" {
		v.KeyID, err = s.id(ctx, subjectID{v.Topic + "-key", live.KeyID}, key)
	}
	if err == nil {
		v.ValueID, err = s.id(ctx, subjectID{v.Topic + "-value", live.ValueID}, value)
	}
	return err
}

// assignLog does that for the prefix's copy of a log, which has the live ids so far.
func (s *schemas) assignLog(ctx context.Context, l *topics.Log) error {
	if !l.Registered() {
		return nil
	}
	key, value, err := l.Kind.Schemas()
	if err == nil {
		l.KeyID, err = s.id(ctx, subjectID{l.Topic + "-key", l.KeyID}, key)
	}
	if err == nil {
		l.ValueID, err = s.id(ctx, subjectID{l.Topic + "-value", l.ValueID}, value)
	}
	return err
}

func (s *schemas) id(ctx context.Context, at subjectID, schema string) (id int32, err error) {
	if id, known := s.ids[at]; known {
		return id, nil
	}
	if s.external == nil {
		s.versions[at.subject]++
		s.state.Schemas = append(s.state.Schemas, registry.Entry{ID: at.live, Subject: at.subject, Version: s.versions[at.subject], Schema: schema})
		s.ids[at] = at.live
		return at.live, nil
	}
	switch id, err = s.external.Register(ctx, at.subject, schema); {
	case errors.Is(err, registry.ErrIncompatible):
		return 0, fault.Advise(err, "relax the registry's compatibility for "+at.subject+", or choose a new prefix")
	case err != nil:
		return 0, err
	case id != at.live:
		slog.Warn("this registry has another id for a schema, so keys may be in other partitions", "subject", at.subject, "was", at.live, "id", id)
	}
	s.ids[at] = id
	return id, nil
}

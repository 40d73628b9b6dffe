package engine

import (
	"context"
	"strings"

	"pgcdc/catalog"
	"pgcdc/emit/registry"
	"pgcdc/internal/config"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record/fault"
)

// schemas gives versions their ids, from the configured registry or the built-in one.
type schemas struct {
	builtin  registry.Builtin
	external *registry.Client
	// location is the external registry's URL without credentials.
	location string
}

func newSchemas(cfg *config.Config) (*schemas, error) {
	external, location, err := cfg.RegistryClient()
	return &schemas{external: external, location: location}, err
}

// register sets a version's ids. A key id that is already set stays.
func (r *schemas) register(ctx context.Context, st *state.State, v *catalog.Version) error {
	key, value, err := topics.Layout(v).Schemas()
	if err != nil {
		return fault.Permanent(err, "")
	}
	if key != "" && v.KeyID == 0 {
		if v.KeyID, err = r.id(ctx, st, v.Topic+"-key", key); err != nil {
			return err
		}
	}
	v.ValueID, err = r.id(ctx, st, v.Topic+"-value", value)
	return err
}

func (r *schemas) id(ctx context.Context, st *state.State, subject, schema string) (int32, error) {
	if r.external != nil {
		return r.external.Register(ctx, subject, schema)
	}
	entry, isNew := r.builtin.Register(subject, schema)
	if isNew {
		st.Schemas = append(st.Schemas, entry)
	}
	return entry.ID, nil
}

// adopt refuses another registry, whose ids would change every key's bytes. It
// accepts the same one at a new address.
func (r *schemas) adopt(ctx context.Context, st *state.State) error {
	if st.Source.Registry == r.location {
		return nil
	}
	for _, t := range st.Tables {
		v := t.History.Latest()
		if v == nil {
			continue
		}
		same := r.external != nil && st.Source.Registry != ""
		if same {
			schema, err := r.external.Schema(ctx, v.ValueID)
			if err != nil && !fault.IsPermanent(err) {
				return err
			}
			same = err == nil && strings.Contains(schema, topics.Layout(v).Namespace())
		}
		if !same {
			return fatalf("the topics were written with %s, and %s has other schema ids, which would change every key"+
				"\n  fix: restore the setting registry, or start a pipeline with another name", describeRegistry(st.Source.Registry), describeRegistry(r.location))
		}
	}
	st.Source.Registry = r.location
	return nil
}

func describeRegistry(location string) string {
	if location == "" {
		return "the built-in registry"
	}
	return "the registry at " + location
}

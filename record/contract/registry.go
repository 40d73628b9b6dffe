package contract

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

// Registry holds contracts by name. It is safe for concurrent use, and its zero
// value is empty. Contracts are copied on the way in and out, so a registered
// one never changes.
type Registry struct {
	contracts sync.Map
}

// Register adds a contract. It refuses an empty name, a taken one, an unknown
// type and a default that does not fit.
func (r *Registry) Register(name string, c Contract) error {
	if strings.TrimSpace(name) == "" {
		return errors.New("a contract needs a name")
	}
	kept, err := c.clone()
	if err != nil {
		return fmt.Errorf("contract %q: %w", name, err)
	}
	if _, taken := r.contracts.LoadOrStore(name, kept); taken {
		return fmt.Errorf("contract %q is already registered", name)
	}
	return nil
}

// Get returns the named contract, with its defaults as [Contract.Apply] gives them.
func (r *Registry) Get(name string) (c Contract, ok bool) {
	stored, _ := r.contracts.Load(name)
	if c, ok = stored.(Contract); !ok {
		return Contract{}, false
	}
	c, err := c.clone()
	return c, err == nil
}

func (c Contract) clone() (Contract, error) {
	clone := Contract{Strict: c.Strict}
	if c.Fields != nil {
		clone.Fields = make(map[string]Field, len(c.Fields))
	}
	for _, name := range c.names() {
		f := c.Fields[name]
		if !f.Type.open() && !slices.Contains(types, f.Type) {
			return Contract{}, fmt.Errorf("field %q: unknown type %q; use one of %v", name, f.Type, types)
		}
		if f.Default != nil {
			var err error
			if f.Default, err = f.defaultValue(); err != nil {
				return Contract{}, fmt.Errorf("field %q: %w", name, err)
			}
		}
		clone.Fields[name] = f
	}
	return clone, nil
}

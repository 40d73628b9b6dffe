package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"pgcdc/record/fault"
)

// Require reports which of the named keys have no value, and how to give each.
func (c *Config) Require(names ...string) error {
	keys := c.flatKeys()
	var missing []error
	for _, name := range names {
		i := slices.IndexFunc(keys, func(k key) bool { return k.name == name })
		if i < 0 {
			return fmt.Errorf("there is no setting %q", name)
		}
		if k := keys[i]; k.value.IsZero() && (name != "tables" || !c.polls()) {
			missing = append(missing, fault.Advise(fmt.Errorf("%s is not set: %s", name, k.tag.Get("help")),
				fmt.Sprintf("pass --%s, set %s, or put %q in %s", k.flag(), k.variable(), strings.ReplaceAll(name, ".", ": ")+":", defaultFile)))
		}
	}
	if slices.Contains(names, "postgres") {
		missing = append(missing, c.checkSlot())
	}
	return errors.Join(missing...)
}

func (c *Config) polls() bool {
	for _, t := range c.Table {
		if t.Poll != nil {
			return true
		}
	}
	return false
}

// checkSlot is for commands that use Postgres. The others may be given the name
// of a replay's prefix, which has no slot.
func (c *Config) checkSlot() error {
	if strings.HasSuffix(strings.TrimPrefix(c.Slot(), "pgcdc_"), replaySuffix) {
		return fault.Advise(errors.New("name cannot end in _replay or -replay, which names another pipeline's trailing slot"),
			"choose another name")
	}
	return nil
}

package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Flags declares --config, and a flag for every key outside table.
func Flags(flags *pflag.FlagSet) {
	flags.String("config", "", "the settings `file` (default ./"+defaultFile+", if there is one)")
	for _, k := range Default().flatKeys() {
		value, help := &flagValue{kind: k.kind()}, k.tag.Get("help")
		if !k.value.IsZero() {
			value.text = fmt.Sprint(k.value.Interface())
		}
		if choices := k.choices(); len(choices) > 0 {
			help += ": " + either(choices)
		}
		if flag := flags.VarPF(value, k.flag(), "", help); value.kind == "bool" {
			flag.NoOptDefVal = "true"
		}
	}
}

// kind is what the help calls the key's values.
func (k key) kind() string {
	switch k.value.Interface().(type) {
	case time.Duration:
		return "duration"
	case Size:
		return "size"
	}
	switch {
	case k.value.Kind() == reflect.Slice:
		return "list"
	case k.tag.Get("is") == "path":
		return "file"
	}
	return k.value.Kind().String()
}

// A flagValue takes any text, because pflag would quote what it refused, and
// that may be a password. [Load] judges the text.
type flagValue struct {
	kind, text string
	given      bool
}

func (v *flagValue) Type() string   { return v.kind }
func (v *flagValue) String() string { return v.text }

func (v *flagValue) Set(text string) error {
	if v.given && v.kind == "list" {
		text = v.text + "," + text
	}
	v.text, v.given = text, true
	return nil
}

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
			missing = append(missing, fmt.Errorf("%s is not set: %s\n  fix: pass --%s, set %s, or put %q in %s",
				name, k.tag.Get("help"), k.flag(), k.variable(), strings.ReplaceAll(name, ".", ": ")+":", defaultFile))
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

package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record/fault"
	"pgcdc/record/wire"
)

// Form is a way to show a version.
type Form string

const (
	asFields  Form = ""
	asAvro    Form = "avro"
	asAvroKey Form = "avro-key"
	asFlink   Form = "flink"
)

// ParseForm reads a form's name. The empty one lists the fields.
func ParseForm(text string) (Form, error) {
	if !slices.Contains([]Form{asFields, asAvro, asAvroKey, asFlink}, Form(text)) {
		return "", fault.Advise(fmt.Errorf("%q is not a form", text), "use avro, avro-key or flink")
	}
	return Form(text), nil
}

// Show formats one of a pipeline's versions in a form.
func Show(cfg *config.Config, s *state.State, v *catalog.Version, form Form) (string, error) {
	switch form {
	case asFlink:
		if v.Style.Encoding == wire.JSONWithSchema {
			return "", fault.Advise(errors.New("only the format debezium-json lets Flink read JSON with schemas"), "declare the table as you would for Debezium, with 'debezium-json.schema-include'")
		}
		return Flink(cfg, s.Source.Registry, v), nil
	case asAvro, asAvroKey:
		return avroText(v, form == asAvroKey)
	default:
		return versionText(Describe(s.Table(v.Table).History, v)), nil
	}
}

func avroText(v *catalog.Version, ofKey bool) (string, error) {
	if !v.Registered() {
		return "", fault.Advise(fmt.Errorf("table %s is published as JSON", v.Table), "leave out --as to list its fields")
	}
	key, text, err := topics.SchemasOf(v)
	if err != nil {
		return "", err
	}
	if ofKey {
		text = key
	}
	if text == "" {
		return "", errors.New("the table has no key, so its records have none")
	}
	var indented bytes.Buffer
	err = json.Indent(&indented, []byte(text), "", "  ")
	return indented.String() + "\n", err
}

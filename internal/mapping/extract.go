package mapping

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"

	"pgcdc/internal/config"
	"pgcdc/record"
)

// derivedField is an entry of extract, or a key of flatten.
type derivedField struct {
	name string
	config.Extract
}

func (s Settings) derived() (fields []derivedField) {
	for _, name := range slices.Sorted(maps.Keys(s.Extract)) {
		fields = append(fields, derivedField{name, s.Extract[name]})
	}
	for _, column := range slices.Sorted(maps.Keys(s.Flatten)) {
		for _, key := range slices.Sorted(maps.Keys(s.Flatten[column])) {
			fields = append(fields, derivedField{column + "_" + key, config.Extract{Column: column, Path: []string{key}, Type: s.Flatten[column][key]}})
		}
	}
	return fields
}

var errNoContainer = errors.New("the path leads through a value that is no object or array")

// from gives the value at the field's path. It reports false if there is none.
func (d *derivedField) from(document []byte) (cell record.Cell, found bool, err error) {
	for _, step := range d.Path {
		document, err = descend(bytes.TrimSpace(document), step)
		if document == nil {
			return record.NullCell(), false, err
		}
	}
	if cell, err = d.Type.Cell(document); err != nil {
		return record.NullCell(), false, err
	}
	return cell, true, nil
}

func descend(document []byte, step string) (json.RawMessage, error) {
	var object map[string]json.RawMessage
	if json.Unmarshal(document, &object) == nil {
		return object[step], nil
	}
	var array []json.RawMessage
	index, err := strconv.Atoi(step)
	if err != nil || json.Unmarshal(document, &array) != nil {
		return nil, errNoContainer
	}
	if index < 0 || index >= len(array) {
		return nil, nil
	}
	return array[index], nil
}

package mapping

import (
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/record"
	"pgcdc/record/wire"
)

// outbox finds the fields that the setting means: by their names, or those that their columns have had.
func (s Settings) outbox(v *catalog.Version) (*wire.Outbox, error) {
	var missing []string
	field := func(name string) string {
		if c, found := Resolve(&v.Shape, name); found && v.Schema.IndexOf(name) < 0 {
			name = c.Name
		}
		i := v.Schema.IndexOf(name)
		if i < 0 {
			i = slices.IndexFunc(v.Schema.Fields(), func(f record.Field) bool { return strings.EqualFold(f.Name, name) })
		}
		if i < 0 {
			missing = append(missing, name)
			return ""
		}
		return v.Schema.Field(i).Name
	}
	given := s.Output.Outbox
	o := &wire.Outbox{Topic: given.TopicParts(), Key: field(given.Key), Value: field(given.Value)}
	for i := 1; i < len(o.Topic); i += 2 {
		o.Topic[i] = field(o.Topic[i])
	}
	for _, name := range given.Headers {
		o.Headers = append(o.Headers, wire.Header{Name: name, Field: field(name)})
	}
	if missing != nil {
		return nil, misconfigured(v.Table, "its events need "+strings.Join(missing, " and ")+", which it lacks or leaves out",
			"name its own columns in the keys topic, key, value and headers of outbox")
	}
	return o, nil
}

package config

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"pgcdc/record"
	"pgcdc/record/fault"
)

// DefaultTopic is the template of the setting topic.
const DefaultTopic = "{name}.{schema}.{table}"

// MaxTopicLength is Kafka's limit.
const MaxTopicLength = 249

// TopicOf fills in the template of a table's topic. chosen says that it is not the default one.
func (c *Config) TopicOf(t record.Table) (name string, chosen bool) {
	template := c.For(t).Topic
	name = topicField.ReplaceAllStringFunc(template, func(field string) string {
		return map[string]string{"{name}": c.Name, "{schema}": EscapeTopic(t.Schema, false), "{table}": EscapeTopic(t.Name, false)}[strings.ToLower(field)]
	})
	return name, !strings.EqualFold(template, DefaultTopic)
}

var (
	topicField      = regexp.MustCompile(`(?i)\{(name|schema|table)\}`)
	anyField        = regexp.MustCompile(`\{[^{}]*\}`)
	legalTopic      = regexp.MustCompile(`^[A-Za-z0-9._-]+$`)
	plain           = regexp.MustCompile(`^[A-Za-z0-9_-]`)
	escapeLookalike = regexp.MustCompile(`^-[0-9A-F]{2}`)
)

// EscapeTopic makes a part of a topic's name. It writes each illegal byte as "-" and two hexadecimal digits.
func EscapeTopic(name string, underscores bool) string {
	var escaped strings.Builder
	for i := range len(name) {
		if !plain.MatchString(name[i:]) || escapeLookalike.MatchString(name[i:]) || underscores && name[i] == '_' {
			fmt.Fprintf(&escaped, "-%02X", name[i])
		} else {
			escaped.WriteByte(name[i])
		}
	}
	return escaped.String()
}

// CheckTopic fails for a name that Kafka refuses, or keeps for itself.
func CheckTopic(name string) error {
	switch {
	case name == "" || name == "." || name == "..":
		return errors.New("it is empty, or only one or two dots")
	case !legalTopic.MatchString(name):
		return errors.New("it is not made of letters, digits, '.', '_' and '-'")
	case len(name) > MaxTopicLength:
		return fmt.Errorf("it is longer than %d characters", MaxTopicLength)
	case strings.HasPrefix(name, "__") || name == "_schemas":
		return errors.New("such names are for the topics of Kafka and its registry")
	}
	return nil
}

func checkTopicSettings(p *place, template string, settings map[string]string) {
	const fix = "write it like " + DefaultTopic + ", which has the only three fields, and in YAML put it in quotes"
	filled := topicField.ReplaceAllString(template, "x")
	err := CheckTopic(filled)
	if field := anyField.FindString(filled); field != "" {
		err = fmt.Errorf("there is no field %s", show(field))
	}
	if err != nil && p.at("topic").given() {
		p.at("topic").fail(fault.Advise(fmt.Errorf("%s is no topic's name: %w", show(template), err), fix))
	}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		need(p.at("topic_config").at(name), settings[name] != "", "the value of that Kafka setting")
	}
}

package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"pgcdc/record/fault"
)

// WatermarkPrefix is the prefix of pgcdc's own logical messages.
const WatermarkPrefix = "pgcdc"

// Outbox makes an event of each insert into a table. Its JSON is a stored format, as that of [Projection] is.
type Outbox struct {
	Topic   string   `yaml:"topic" json:"topic"`
	Key     string   `yaml:"key" json:"key"`
	Value   string   `yaml:"value" json:"value"`
	Headers []string `yaml:"headers" json:"headers,omitempty"`
}

func (o *Outbox) setDefaults() {
	*o = Outbox{Topic: "outbox.event.{aggregatetype}", Key: "aggregateid", Value: "payload", Headers: []string{"id"}}
}

// TopicParts cuts the template into text and names of columns, in turn. It starts and ends with text.
func (o *Outbox) TopicParts() (parts []string) {
	start := 0
	for _, field := range anyField.FindAllStringIndex(o.Topic, -1) {
		parts, start = append(parts, o.Topic[start:field[0]], o.Topic[field[0]+1:field[1]-1]), field[1]
	}
	return append(parts, o.Topic[start:])
}

func (o *Outbox) check(p *place) {
	if err := CheckTopic(anyField.ReplaceAllString(o.Topic, "x")); err != nil {
		p.at("topic").fail(fault.Advise(fmt.Errorf("%s is no topic's name: %w", show(o.Topic), err), "write it like outbox.event.{aggregatetype}, and in YAML put it in quotes"))
	}
	need(p.at("key"), o.Key != "", "the column with an event's key")
	need(p.at("value"), o.Value != "", "the column with an event's payload")
	checkNames(p.at("headers"), o.Headers)
	if i := slices.IndexFunc(o.Headers, func(name string) bool { return strings.HasPrefix(name, "pgcdc.") }); i >= 0 {
		p.at("headers").item(i).fail(errors.New("such names are for pgcdc's own headers"))
	}
}

// SelectsMessage reports whether logical messages with a prefix are to be published.
func (c *Config) SelectsMessage(prefix string) bool {
	return prefix != WatermarkPrefix && slices.ContainsFunc(c.Messages, func(pattern string) bool { return part{text: pattern}.match(prefix) })
}

func (c *Config) checkMessages(p *place) {
	if i := slices.Index(c.Messages, WatermarkPrefix); i >= 0 {
		p.item(i).fail(fault.Advise(errors.New("pgcdc has that prefix for itself"), "give the application's messages another"))
	}
}

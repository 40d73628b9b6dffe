// Package topics knows a pipeline's topics: what they are called, how they are
// made, and what their records hold.
package topics

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/internal/config"
	"pgcdc/record"
)

// State is the topic that holds all of a pipeline's durable state.
func State(pipeline string) string { return pipeline + ".state" }

// Control is the topic of requests to the running pipeline.
func Control(pipeline string) string { return pipeline + ".control" }

// Schemas is the topic on which table versions are announced.
func Schemas(pipeline string) string { return pipeline + ".schemas" }

// DeadLetters is the topic of rows that broke their contract.
func DeadLetters(pipeline string) string { return pipeline + ".dead-letters" }

// Own lists the topics that belong to no table, with the state last.
func Own(pipeline string) []string {
	return []string{DeadLetters(pipeline), Schemas(pipeline), Control(pipeline), State(pipeline)}
}

// IsOwn reports whether pgcdc needs a topic for itself, or may come to. Kafka confuses "." with "_".
func IsOwn(pipeline, name string) bool {
	own := Taken{}
	own.Add(record.Table{}, append(Own(pipeline), LogName(pipeline, emit.Messages, 1), LogName(pipeline, emit.Transactions, 1))...)
	_, isOwn := own.Holder(name)
	return isOwn
}

// TransactionalID is the id under which a pipeline or replay produces.
func TransactionalID(name string) string { return name + ".pgcdc" }

// Kafka's limit is 249. The rest is room for a pipeline's name and a generation.
const maxNameLength = 185

// Taken has the table of each topic. Kafka treats "." and "_" in names as one character.
type Taken map[string]record.Table

// Add adds a table's topics.
func (t Taken) Add(table record.Table, names ...string) {
	for _, name := range names {
		t[strings.ReplaceAll(name, "_", ".")] = table
	}
}

// Holder finds the table that has a topic.
func (t Taken) Holder(name string) (table record.Table, taken bool) {
	table, taken = t[strings.ReplaceAll(name, "_", ".")]
	return table, taken
}

// Collision is the kind of problem of a table whose topic would be another's.
const Collision catalog.ProblemKind = "collision"

// Name chooses the topic of a table's generation. If the settings give one that cannot be had,
// the error is a [catalog.Problem].
func Name(cfg *config.Config, t record.Table, generation int, taken Taken) (string, error) {
	name, chosen := cfg.TopicOf(t)
	if !chosen {
		return defaultName(cfg.Name, t, generation, taken), nil
	}
	if holder, _ := taken.Holder(name); holder == t {
		name += ".v" + strconv.Itoa(generation)
	}
	cause := config.CheckTopic(name)
	if holder, isTaken := taken.Holder(name); IsOwn(cfg.Name, name) {
		cause = errors.New("pgcdc needs that topic for itself")
	} else if isTaken {
		cause = fmt.Errorf("table %s has that topic, or one that differs only in . and _", holder)
	}
	if cause != nil {
		return name, catalog.Problem{
			Kind: Collision, Cause: fmt.Sprintf("table %s cannot be published on %s: %s", t, name, cause),
			Fix: "give it another topic under its entry in the setting table, and restart",
		}
	}
	return name, nil
}

// defaultName escapes the underscores of a name that would collide, or failing that adds a suffix.
func defaultName(pipeline string, t record.Table, generation int, taken Taken) string {
	for attempt := 0; ; attempt++ {
		name := config.EscapeTopic(t.Schema, attempt > 0) + "." + config.EscapeTopic(t.Name, attempt > 0)
		if len(name) > maxNameLength {
			name = fmt.Sprintf("%s-%.8x", name[:maxNameLength-17], sha256.Sum256([]byte(name)))
		}
		name = pipeline + "." + name
		if generation > 1 {
			name += ".v" + strconv.Itoa(generation)
		}
		if attempt > 1 {
			name += "-" + strconv.Itoa(attempt)
		}
		if _, isTaken := taken.Holder(name); !isTaken {
			return name
		}
	}
}

// InPrefix reports whether a topic's name starts with its pipeline's.
func InPrefix(topic, pipeline string) bool { return strings.HasPrefix(topic, pipeline+".") }

// WithPrefix is a pipeline's topic under another name.
func WithPrefix(topic, pipeline, prefix string) string {
	return prefix + "." + strings.TrimPrefix(topic, pipeline+".")
}

// Package topics knows a pipeline's topics: what they are called, how they are
// made, and what their records hold.
package topics

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"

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

// TransactionalID is the id under which a pipeline or replay produces.
func TransactionalID(name string) string { return name + ".pgcdc" }

// Kafka's limit is 249. The rest is room for a pipeline's name and a generation.
const maxNameLength = 185

// Taken is a set of topics' names as Kafka compares them: it treats "." and "_" as one character.
type Taken map[string]bool

// Add adds names, and returns the set.
func (t Taken) Add(names ...string) Taken {
	for _, name := range names {
		t[strings.ReplaceAll(name, "_", ".")] = true
	}
	return t
}

func (t Taken) has(name string) bool { return t[strings.ReplaceAll(name, "_", ".")] }

// Name chooses the topic of a table's generation. A name that would collide with a taken
// one gets its underscores escaped, or failing that a suffix.
func Name(pipeline string, t record.Table, generation int, taken Taken) string {
	for attempt := 0; ; attempt++ {
		name := escape(t.Schema, attempt > 0) + "." + escape(t.Name, attempt > 0)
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
		if !taken.has(name) {
			return name
		}
	}
}

// WithPrefix is a pipeline's topic under another name.
func WithPrefix(topic, prefix string) string {
	_, rest, _ := strings.Cut(topic, ".")
	return prefix + "." + rest
}

var (
	plain           = regexp.MustCompile(`^[A-Za-z0-9_-]`)
	escapeLookalike = regexp.MustCompile(`^-[0-9A-F]{2}`)
)

// escape writes each illegal byte as "-" and two hexadecimal digits.
func escape(name string, underscores bool) string {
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

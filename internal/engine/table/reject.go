package table

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

// violationLog keeps a table of bad rows from flooding the log. The metric counts them all.
var violationLog = rate.NewLimiter(rate.Every(time.Second), 100)

// reject follows on_violation for a change, and answers whether to publish it.
func (t *Table) reject(c *record.Change, reasons []string) (publish bool, err error) {
	t.counts.Violations.Add(1)
	letter := topics.NewDeadLetter(t.active.mapping.Version, t.active.route.Format.Key(), c, reasons)
	policy := t.active.mapping.OnViolation
	if policy != config.Log && policy != config.DeadLetter {
		return false, &emit.RowError{
			Table: t.Name(), Position: c.Position,
			Cause: fmt.Sprintf("the row with key (%s) breaks its contract: %s", strings.Join(letter.Key, ", "), strings.Join(reasons, "; ")),
			Fix:   "change the table's settings, or set its contract.on_violation to dead-letter or log, and start again; nothing is lost meanwhile",
		}
	}
	if violationLog.Allow() {
		slog.Warn("a row breaks its contract", "table", t.Name(), "position", c.Position, "key", letter.Key, "reasons", reasons, "on_violation", policy)
	}
	if policy == config.Log {
		return true, nil
	}
	topic := t.env.deadLetters()
	value, err := json.Marshal(letter)
	if err == nil && !topic.Fits(len(value)+len(letter.RecordKey())) {
		letter.Row = nil // the table still has it
		value, err = json.Marshal(letter)
	}
	t.env.Writer.Put(topic, letter.RecordKey(), value)
	return false, err
}

// deadLetters is the topic that was made when a table with such a contract was activated.
func (e *environment) deadLetters() *kafka.Topic {
	return e.Topics.Lookup(topics.DeadLetters(e.Config.Name))
}

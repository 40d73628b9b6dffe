package moment

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"pgcdc/emit/kafka"
	"pgcdc/internal/store/topics"
)

// Whole fails unless one of the pipeline's topics still has every record after
// the cut. Compaction has then also spared each key's last record before it.
// The error is the cause alone, since the next step depends on the command.
func (c *Cut) Whole(name string) error {
	t := c.history.topicNamed(name)
	following := t.table.History.Number(t.versions[len(t.versions)-1].Number + 1)
	switch since := c.history.state.Source.Since; {
	case c.lsn < since:
		return fmt.Errorf("the topics have every change only from %s on", since)
	case following != nil && following.Position.Commit < c.lsn && len(t.partitions) == 0:
		return nil // the table had moved on
	case len(t.partitions) == 0:
		return fmt.Errorf("topic %s has been deleted", name)
	case c.lsn < t.table.Refilled:
		return fmt.Errorf("the topic of %s was deleted, and has been filled again from %s on", t.table.Name, t.table.Refilled)
	}
	age := time.Since(latest(c.since, t.versions[0].Time))
	for _, one := range c.cuts[name] {
		if one.trimmed(age) {
			return fmt.Errorf("partition %d of topic %s has lost its records before offset %d, which may include later changes", one.Index, name, one.Span.First)
		}
		if one.compacted(age) {
			return fmt.Errorf("topic %s may have been compacted since then: it keeps every record only for %s (min.compaction.lag.ms)", name, t.lag())
		}
	}
	return nil
}

// trimmed reports whether records after the cut, none older than age, may have
// been taken from the partition's start.
func (c *cut) trimmed(age time.Duration) bool {
	if c.Span.First == 0 || c.last != nil {
		return false
	}
	// If retention by time explains the loss, it took only what was older.
	t, retention := c.topic, c.topic.duration("retention.ms")
	return !t.cleansBy("delete") || t.settings["retention.bytes"] != "-1" || age >= retention || time.Since(t.versions[0].Time) < retention
}

// compacted reports whether records after the cut, none older than age, may have been cleaned.
func (c *cut) compacted(age time.Duration) bool {
	if !c.topic.cleansBy("compact") || age < c.topic.lag() {
		return false
	}
	// A quiet partition is whole however old the cut, if the only offset before
	// its first young record is the marker that ends a transaction.
	if c.next == nil {
		return c.Span.End-c.offset > 1
	}
	return c.next.offset-c.offset > 1 || time.Since(c.next.published) >= c.topic.lag()
}

func (t *topic) cleansBy(policy string) bool {
	return strings.Contains(t.settings[kafka.CleanupPolicy], policy)
}

func (t *topic) lag() time.Duration { return t.duration(topics.CompactionLag) }

func (t *topic) duration(setting string) time.Duration {
	const century = 100 * 365 * 24 * time.Hour // the largest settings would overflow
	millis, _ := strconv.ParseInt(t.settings[setting], 10, 64)
	if millis < 0 || millis > century.Milliseconds() {
		return century
	}
	return time.Duration(millis) * time.Millisecond
}

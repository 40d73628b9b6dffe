package pointintime

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"pgcdc/emit/kafka"
	"pgcdc/internal/store/topics"
)

// RequireRetained fails unless one of the pipeline's topics still has every record after
// the boundary. Compaction has then also spared each key's last record before it.
// The error is the cause alone, since the next step depends on the command.
func (b *Boundary) RequireRetained(name string) error {
	t := b.history.topicNamed(name)
	switch since := b.history.state.Source.Since; {
	case b.lsn < since:
		return fmt.Errorf("the topics have every change only from %s on", since)
	case t.ended != 0 && t.ended < b.lsn && len(t.partitions) == 0:
		return nil // the table had moved on
	case len(t.partitions) == 0:
		return fmt.Errorf("topic %s has been deleted", name)
	case b.lsn < t.refilled:
		return fmt.Errorf("topic %s was deleted, and has been filled again from %s on", name, t.refilled)
	}
	age := time.Since(latest(b.since, t.began))
	for _, p := range b.partitions[name] {
		if p.trimmed(age) {
			return fmt.Errorf("partition %d of topic %s has lost its records before offset %d, which may include later changes", p.Index, name, p.Span.First)
		}
		if p.compacted(age) {
			return fmt.Errorf("topic %s may have been compacted since then: it keeps every record only for %s (min.compaction.lag.ms)", name, t.lag())
		}
	}
	return nil
}

// trimmed reports whether records after the boundary, none older than age, may have
// been taken from the partition's start.
func (b *partitionBoundary) trimmed(age time.Duration) bool {
	if b.Span.First == 0 || b.last != nil {
		return false
	}
	// If retention by time explains the loss, it took only what was older.
	t, retention := b.topic, b.topic.duration("retention.ms")
	return !t.cleansBy("delete") || t.settings["retention.bytes"] != "-1" || age >= retention || time.Since(t.began) < retention
}

// compacted reports whether records after the boundary, none older than age, may have been cleaned.
func (b *partitionBoundary) compacted(age time.Duration) bool {
	if !b.topic.cleansBy("compact") || age < b.topic.lag() {
		return false
	}
	// However old the boundary is, nothing has been compacted if the next record is too
	// young for that, and only a transaction's end marker lies between the two.
	if b.next == nil {
		return b.Span.End-b.offset > 1
	}
	return b.next.offset-b.offset > 1 || time.Since(b.next.published) >= b.topic.lag()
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

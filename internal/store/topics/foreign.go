package topics

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
)

// The kinds of problem that a topic can give its table.
const (
	// Foreign topics hold another program's records.
	Foreign catalog.ProblemKind = "foreign"
	// Unfit topics have settings under which they refuse the table's records.
	Unfit catalog.ProblemKind = "topic"
)

// Vet fails with a [catalog.Problem] if pgcdc must not start to write to a topic
// that exists, in place of the one that it would have made from spec.
func Vet(ctx context.Context, cfg *config.Config, client *kafka.Client, topic kafka.Topic, spec kafka.TopicSpec) error {
	if err := RequireOurs(ctx, cfg, client, topic.Name); err != nil {
		return err
	}
	return RequireFit(cfg, topic, spec)
}

// RequireFit fails with a [catalog.Problem] if a table without a key has a compacted topic.
func RequireFit(cfg *config.Config, topic kafka.Topic, spec kafka.TopicSpec) error {
	if !Compacted(topic.Settings) || Compacted(spec.Settings) || spec.Name == Control(cfg.Name) {
		return nil
	}
	return catalog.Problem{
		Kind:  Unfit,
		Cause: fmt.Sprintf("topic %s is compacted, so it cannot keep a log, such as that of a table without a key", topic.Name),
		Fix:   AlterCommand(cfg, topic.Name, map[string]string{kafka.CleanupPolicy: "delete"}),
	}
}

// RequireOurs fails with a [catalog.Problem] if a sample of a topic has a record
// that no pgcdc wrote. It goes by the records' form and needs no state, so it
// accepts what an earlier pipeline of the same name has left. Outside the prefix, a record
// has to show that name.
func RequireOurs(ctx context.Context, cfg *config.Config, client *kafka.Client, topic string) error {
	ours := func(r kafka.Record) bool {
		pipeline, recognized := emit.Publisher(r)
		return recognized && (InPrefix(topic, cfg.Name) || pipeline == cfg.Name || r.Value == nil)
	}
	if topic == Control(cfg.Name) || topic == Schemas(cfg.Name) || topic == DeadLetters(cfg.Name) {
		ours = isNotice
	}
	return client.Sample(ctx, topic, func(r kafka.Record) error {
		if ours(r) {
			return nil
		}
		other := "give the pipeline another name"
		if !InPrefix(topic, cfg.Name) {
			other = "give the table another topic"
		}
		return catalog.Problem{
			Kind:  Foreign,
			Cause: fmt.Sprintf("topic %s holds another program's records, such as the one at offset %d of partition %d", topic, r.Offset, r.Partition),
			Fix:   other + "; or, if nothing needs that topic, run: " + DeleteCommand(cfg, topic),
		}
	})
}

// isNotice recognizes announcements, requests, dead letters and their tombstones.
func isNotice(r kafka.Record) bool {
	if r.Value == nil {
		return json.Unmarshal(r.Key, new([]string)) == nil
	}
	var notice struct {
		Format int             `json:"format"`
		Table  json.RawMessage `json:"table"`
	}
	return json.Unmarshal(r.Value, &notice) == nil && notice.Format > 0 && notice.Table != nil
}

// HoldsRecords reports whether a topic exists and has a committed record. It waits
// for the transactions that are open.
func HoldsRecords(ctx context.Context, client *kafka.Client, topic string) (bool, error) {
	spans, err := client.Offsets(ctx, topic)
	if errors.Is(err, kafka.ErrNoTopic) {
		return false, nil
	}
	errFound := errors.New("found a record")
	for partition := 0; partition < len(spans) && err == nil; partition++ {
		err = client.Read(ctx, topic, partition, spans[partition].First, spans[partition].End, func(kafka.Record) error { return errFound })
	}
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

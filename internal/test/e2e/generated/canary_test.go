package generated_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pgcdc/internal/test/rig"
)

var canaries = regexp.MustCompile(`canary-case\d{3,}`)

// findCanaries searches the logs and every topic, aborted records included.
func (p *pipeline) findCanaries(topics *topicSet) {
	places := map[string]string{}
	search := func(place, text string) {
		for _, canary := range canaries.FindAllString(text, -1) {
			places[canary] = place
		}
	}
	for _, run := range p.runs {
		search("the log", run.Log())
	}
	ctx, cancel := context.WithTimeout(p.T.Context(), rig.Patience)
	defer cancel()
	require.NoError(p.T, topics.each(ctx, func(r *kgo.Record) {
		search("topic "+r.Topic, fmt.Sprintf("%s %s %s", r.Key, r.Value, r.Headers))
	}))
	for _, c := range p.trials {
		if place, found := places[c.canary()]; found {
			c.fail("leak", "the canary is in %s", place)
		}
	}
}

// topicSet is all of a pipeline's topics, on one client.
type topicSet struct {
	client *kgo.Client
	names  []string
}

func (p *pipeline) openTopics() *topicSet {
	// A transaction's marker is the last record of most partitions, and shows that they have been read.
	client, err := kgo.NewClient(kgo.SeedBrokers(p.Kafka.DirectBrokers()...), kgo.KeepControlRecords())
	require.NoError(p.T, err)
	all, err := kadm.NewClient(client).ListTopics(p.T.Context())
	require.NoError(p.T, err)
	topics := &topicSet{client: client}
	for _, name := range all.Names() {
		if strings.HasPrefix(name, p.Name+".") {
			topics.names = append(topics.names, name)
		}
	}
	require.NotEmpty(p.T, topics.names)
	return topics
}

func (s *topicSet) close() { s.client.Close() }

func (s *topicSet) each(ctx context.Context, visit func(*kgo.Record)) error {
	ends, err := kadm.NewClient(s.client).ListEndOffsets(ctx, s.names...)
	if err != nil {
		return err
	}
	type partition struct {
		topic  string
		number int32
	}
	unread, starts := map[partition]int64{}, map[string]map[int32]kgo.Offset{}
	ends.Each(func(end kadm.ListedOffset) {
		if end.Offset > 0 {
			unread[partition{end.Topic, end.Partition}] = end.Offset
			if starts[end.Topic] == nil {
				starts[end.Topic] = map[int32]kgo.Offset{}
			}
			starts[end.Topic][end.Partition] = kgo.NewOffset().AtStart()
		}
	})
	s.client.AddConsumePartitions(starts)
	defer s.client.PurgeTopicsFromConsuming(s.names...)
	for len(unread) > 0 {
		fetches := s.client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("with %v unread: %w", unread, err)
		}
		fetches.EachRecord(func(r *kgo.Record) {
			visit(r)
			if at := (partition{r.Topic, r.Partition}); r.Offset+1 >= unread[at] {
				delete(unread, at)
			}
		})
	}
	return ends.Error()
}

// remove spares the broker the thousands of topics of a long run.
func (s *topicSet) remove(ctx context.Context) error {
	_, err := kadm.NewClient(s.client).DeleteTopics(ctx, s.names...)
	return err
}

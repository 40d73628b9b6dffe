package upgrade

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pgcdc/internal/test/rig"
)

var recordWith = flag.String("record", "", "record the samples again with the pgcdc at this `path`")

// topicSample is a line of topics.jsonl.
type topicSample struct {
	Name       string             `json:"name"`
	Partitions int32              `json:"partitions"`
	Settings   map[string]*string `json:"settings"`
}

// recordSample is a line of records.jsonl.
type recordSample struct {
	Topic     string             `json:"topic"`
	Partition int32              `json:"partition"`
	Key       []byte             `json:"key"`
	Value     []byte             `json:"value"`
	Headers   []kgo.RecordHeader `json:"headers,omitempty"`
}

// record has an earlier build write the samples.
func record(t *testing.T) {
	r := newRig(t)
	r.Program = *recordWith
	r.Set("exclude", "big").Start().Sync().SQL(sample(t, "changes.sql")).Sync()
	require.NoError(t, os.RemoveAll(spillFolder))
	r.Run("export", "--dir", spillFolder)

	gate := r.Stop().Set("exclude", "").HoldCopies()
	r.Start().AwaitRunning("the copy is held", func() bool { return gate.Holding() > 0 })
	r.CatchUp()
	require.Positive(t, r.Table("public.big").Copy.Rows)
	r.Kill()

	saveState(r)
	saveTopics(r)
}

func saveState(r *rig.Rig) {
	latest := map[string][]byte{}
	for _, record := range r.Records(stateTopic) {
		latest[string(record.Key)] = record.Value
	}
	var text bytes.Buffer
	for _, key := range slices.Sorted(maps.Keys(latest)) {
		if len(latest[key]) > 0 {
			fmt.Fprintf(&text, "%s\t%s\n", key, latest[key])
		}
	}
	save(r.T, "state.tsv", &text)
}

func saveTopics(r *rig.Rig) {
	admin := kadm.NewClient(newClient(r))
	listed, err := admin.ListTopics(r.T.Context())
	require.NoError(r.T, err)
	var topics, records bytes.Buffer
	for _, topic := range listed.Sorted() {
		described, err := admin.DescribeTopicConfigs(r.T.Context(), topic.Topic)
		require.NoError(r.T, err)
		settings := map[string]*string{}
		for _, setting := range described[0].Configs {
			if setting.Source == kmsg.ConfigSourceDynamicTopicConfig {
				settings[setting.Key] = setting.Value
			}
		}
		require.NoError(r.T, json.NewEncoder(&topics).Encode(topicSample{topic.Topic, int32(len(topic.Partitions)), settings}))
		if topic.Topic == stateTopic {
			continue
		}
		for _, record := range r.Records(topic.Topic) {
			require.NoError(r.T, json.NewEncoder(&records).Encode(recordSample{topic.Topic, record.Partition, record.Key, record.Value, record.Headers}))
		}
	}
	save(r.T, "topics.jsonl", &topics)
	save(r.T, "records.jsonl", &records)
}

func save(t testing.TB, file string, text *bytes.Buffer) {
	require.NoError(t, os.WriteFile(filepath.Join("testdata", file), text.Bytes(), 0o600))
}

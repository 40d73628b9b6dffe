package table

import (
	"context"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"pgcdc/catalog"
	"pgcdc/decode"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/engine/backfill"
	"pgcdc/internal/engine/lane"
	"pgcdc/internal/engine/toast"
	"pgcdc/internal/engine/watch"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/store/commit"
	"pgcdc/internal/store/requests"
	"pgcdc/internal/store/schemas"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/internal/test/sketch"
	"pgcdc/record"
)

// stage plays the loop for one table. It starts no job, so backfills stay scheduled.
type stage struct {
	*testing.T
	cfg    *config.Config
	client *kafka.Client
	set    *Set
	// streamed is the shape that the catalog gives the next rows of the stream.
	streamed catalog.Shape
	lsn      record.LSN
}

func newStage(t *testing.T) *stage {
	s := &stage{T: t, cfg: config.Default(), lsn: 100}
	s.cfg.Name = "shop"
	_, s.client = sketch.Kafka(t)
	s.start()
	return s
}

func (s *stage) start() {
	ctx, directory := s.Context(), topics.NewDirectory(s.cfg, s.client)
	require.NoError(s, directory.EnsureOwn(ctx, topics.StateSpec(s.cfg, "shop"), topics.SchemasSpec(s.cfg)))
	writer, err := commit.Open(ctx, ctx, s.client, "shop", directory.Lookup("shop.state"), state.NewReader("shop"))
	require.NoError(s, err)
	writer.State().Source.System = "1"
	registrar, err := schemas.New(s.cfg)
	require.NoError(s, err)
	registrar.Builtin().Load(writer.State().Schemas)
	s.set, err = Load(ctx, Env{
		Config: s.cfg, Decoder: &decode.Decoder{}, Writer: writer, Kafka: s.client, Topics: directory, Schemas: registrar,
		Backfills: backfill.NewScheduler(ctx, s.cfg, nil, s.client, nil, writer), LargeValues: toast.NewShared(ctx, "shop", nil, s.client, nil),
		Knowledge: watch.NewKnowledge(), Lanes: lane.NewSet(ctx, s.TempDir()), CountsOf: func(record.Table) *Counts { return &Counts{} },
		Sight: func(*state.Table, lane.Source, uint32) Sighter { return s },
	})
	require.NoError(s, err)
	writer.SetHooks(commit.Hooks{Lagging: s.set.Lagging})
}

func (s *stage) SecretsTouched(context.Context) (bool, error) { return false, nil }

func (s *stage) Sight(context.Context) (migration.Sighting, error) {
	return migration.Sighting{Shape: s.streamed}, nil
}

// runLanes returns once they are empty.
func (s *stage) runLanes() error {
	for lanes := s.set.env.Lanes; ; lanes.Wake(<-lanes.Woken()) {
		if err := lanes.Run(func() bool { return true }); err != nil || lanes.Idle() {
			return err
		}
	}
}

func (s *stage) advance() record.Origin {
	s.lsn += 100
	at := record.Origin{Position: record.Position{Commit: s.lsn}}
	s.set.env.Writer.Reach(commit.Point{Position: at.Position})
	return at
}

func (s *stage) find(table *catalog.Table, empty bool) {
	s.set.ApplyFindings([]watch.Finding{{Name: sketch.Name, Table: table, Empty: empty}}, s.advance())
}

func (s *stage) do(line sketch.Line) error {
	t := s.set.Get(sketch.Name)
	switch line.Verb {
	case "catalog", "empty":
		s.find(sketch.Table(s, line.Rest), line.Verb == "empty")
	case "gone":
		s.find(nil, false)
	case "problem":
		s.find(&catalog.Table{Problems: []catalog.Problem{{Kind: catalog.ProblemKind(line.Rest), Cause: "it was " + line.Rest}}}, false)
	case "stream":
		s.streamed = sketch.Table(s, line.Rest).Shape
		at := s.advance()
		t.do(at, func() error { return t.fit(lane.Source{Relation: &catalog.Relation{}}, at) })
	case "doubt":
		t.Doubt(line.Rest, s.advance())
	case "request":
		s.set.Handle(requests.Request{Table: sketch.Name, Action: requests.Action(line.Rest)}, 0)
	case "recopy":
		s.cfg.Recopy = line.Rest
	case "timestamptz":
		s.cfg.Timestamptz = line.Rest
	case "delete":
		return s.client.DeleteTopics(s.Context(), line.Rest)
	default:
		require.Equal(s, "restart", line.Verb)
		s.start()
	}
	return nil
}

// describe reads the stored part back from Kafka, so a change that is not marked does not show.
func (s *stage) describe() string {
	require.NoError(s, s.set.env.Writer.CommitNow())
	st, err := state.NewReader("shop").Read(s.Context(), s.client)
	require.NoError(s, err)
	stored, words := st.Table(sketch.Name), []string{string(s.set.Get(sketch.Name).Phase())}
	if v := stored.History.Latest(); v != nil {
		words = append(words, fmt.Sprintf("v%d on %s", v.Number, v.Topic))
	}
	if stored.Alarm != "" {
		words = append(words, "alarm")
	}
	if stored.Forgotten != "" {
		words = append(words, "invalidated: "+stored.Forgotten)
	}
	if stored.Stale.Needed() {
		words = append(words, "stale: "+stored.Stale.Reason)
	}
	if stored.Copy != nil {
		words = append(words, "backfill: "+stored.Copy.Reason)
	}
	return strings.Join(words, ", ")
}

// Each command prints the table as it is afterwards.
func TestPhases(t *testing.T) {
	sketch.Run(t, "testdata/phases.txt", func(t *testing.T, lines []sketch.Line) (out []string) {
		s := newStage(t)
		for _, line := range lines {
			require.NoError(t, s.do(line))
			require.NoError(t, s.runLanes())
			out = append(out, s.describe())
		}
		return out
	})
}

// A broker that lags may not know the topic.
func TestTopicThatABrokerMissedIsNotFilledAgain(t *testing.T) {
	s := newStage(t)
	s.find(sketch.Table(t, "id:int*"), true)
	require.NoError(t, s.runLanes())
	table := s.set.Get(sketch.Name)
	opened, err := table.openTopic(table.Latest())
	require.NoError(t, err)
	opened.found = false
	_, lost := table.adopt(opened)
	require.False(t, lost)
}

// message builds a pgoutput message from integers, bytes and strings.
func message(parts ...any) (data []byte) {
	for _, part := range parts {
		if text, ok := part.(string); ok {
			part = []byte(text)
		}
		data, _ = binary.Append(data, binary.BigEndian, part)
	}
	return data
}

func TestPipelineStopsJustBeforeARowThatItCannotPublish(t *testing.T) {
	s := newStage(t)
	s.find(sketch.Table(t, "id:int* v:text"), true)
	require.NoError(t, s.runLanes())
	table, decoder := s.set.Get(sketch.Name), s.set.env.Decoder
	table.active.route.Topic.MaxMessageBytes = 10_000
	feed := func(parts ...any) {
		_, err := decoder.Decode(1, message(parts...))
		require.NoError(t, err)
	}
	feed("B", uint64(900), uint64(0), uint32(7))
	feed("R", uint32(1), "public\x00t\x00d", uint16(2), "\x01id\x00", uint32(23), int32(0), "\x00v\x00", uint32(25), int32(0))
	require.NoError(t, decoder.Bind(1, table.active.mapping.Target, decode.Forever))
	for id, size := range []int{1, 20_000, 1} {
		feed("I", uint32(1), "N", uint16(2), "t", uint32(1), fmt.Sprint(id), "t", uint32(size), strings.Repeat("x", size))
	}
	s.set.env.Writer.Reach(commit.Point{Position: decoder.Origin().Position, OpenXID: 7})
	err := s.set.Flush()
	require.ErrorContains(t, err, "the row with key (1)")
	require.ErrorAs(t, err, new(Halt))
	require.NoError(t, s.set.env.Writer.CommitNow())

	s.start()
	require.Equal(t, record.Position{Commit: 900, Ordinal: 1}, s.set.Get(sketch.Name).Resume())
	published := 0
	sketch.Records(t, s.client, "shop.public.t", func(kafka.Record) { published++ })
	require.Equal(t, 1, published)
}

// The partition may be dropped before the watcher sees it, which leaves the catalog
// just as the fingerprint has it.
func TestPartitionThatOnlyTheStreamSawIsLookedForAfterARestart(t *testing.T) {
	s := newStage(t)
	restart := func() *Table {
		require.NoError(t, s.set.env.Writer.CommitNow())
		s.start()
		return s.set.Get(sketch.Name)
	}
	s.find(sketch.Table(t, "id:int* partition=7"), true)
	require.NoError(t, s.runLanes())
	table := restart()
	require.NotNil(t, table.lastFinding)

	table.attachStreamed(8, s.advance().Position.Commit)
	require.Nil(t, restart().lastFinding)
	s.find(sketch.Table(t, "id:int* partition=7"), true)
	require.NoError(t, s.runLanes())
	require.Contains(t, s.describe(), "backfill: a partition was detached or dropped")
}

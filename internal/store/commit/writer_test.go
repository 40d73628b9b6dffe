package commit_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/commit"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/internal/test/sketch"
	"pgcdc/record"
)

type fixture struct {
	*testing.T
	client *kafka.Client
	route  *emit.Route
	schema *record.Schema
}

func setUp(t *testing.T) fixture {
	_, client := sketch.Kafka(t, kfake.SeedTopics(1, "shop.state", "t"))
	v, _, err := mapping.Settings{}.Plan(sketch.Name, nil, sketch.Table(t, "id:int* v:text").Shape)
	require.NoError(t, err)
	v.Topic, v.KeyID, v.ValueID = "t", 1, 2
	route, err := topics.Route(config.Default(), v, kafka.Topic{Name: "t", Partitions: 1, MaxMessageBytes: 10_000}, topics.Publisher{})
	require.NoError(t, err)
	return fixture{t, client, route, v.Schema}
}

func (f fixture) open() *commit.Writer {
	w, err := commit.Open(f.Context(), f.Context(), f.client, "shop", &kafka.Topic{Name: "shop.state", Partitions: 1}, state.NewReader("shop"))
	require.NoError(f, err)
	w.State().Source.System = "1"
	return w
}

func (f fixture) row(id int64, v string) record.Row {
	row, err := record.NewRow(f.schema, []any{id, v})
	require.NoError(f, err)
	return row
}

func (f fixture) insert(w *commit.Writer, id int64) {
	require.NoError(f, w.Publish(f.route, []record.Change{{Op: record.Create, After: f.row(id, "v")}}))
}

func (f fixture) records() (values, tombstones int) {
	sketch.Records(f, f.client, "t", func(r kafka.Record) {
		if r.Value == nil {
			tombstones++
		} else {
			values++
		}
	})
	return values, tombstones
}

func at(lsn record.LSN) commit.Point { return commit.Point{Position: record.Position{Commit: lsn}} }

func TestAcknowledgesOnlyWhatIsCommitted(t *testing.T) {
	f := setUp(t)
	w := f.open()
	f.insert(w, 1)
	w.Reach(at(100))
	done := w.RequestCommit()
	require.NoError(t, w.CommitIfDue(time.Now(), false))
	w.Reach(at(200))
	require.Zero(t, w.Acknowledgeable())

	require.NoError(t, w.Finish(<-w.Outcome()))
	<-done
	require.EqualValues(t, 100, w.Acknowledgeable())
	checkpoint := f.open().State().Checkpoint
	require.Equal(t, at(100).Position, checkpoint.Next)
	require.NotZero(t, checkpoint.Transaction)
}

func TestLaggingTableHoldsBackOnlyTheAcknowledgement(t *testing.T) {
	f := setUp(t)
	w := f.open()
	w.SetHooks(commit.Hooks{Lagging: func(record.Position) []state.Behind {
		return []state.Behind{{Table: sketch.Name, Next: at(40).Position}}
	}})
	w.Reach(at(100))
	require.NoError(t, w.CommitNow())
	require.EqualValues(t, 40, w.Acknowledgeable())

	// Its successor reads the stream again from there.
	w = f.open()
	w.Reach(at(50))
	require.NoError(t, w.CommitNow())
	require.Equal(t, at(100).Position, w.State().Checkpoint.Next)
}

func TestWhenToCommit(t *testing.T) {
	f := setUp(t)
	w := f.open()
	begins := func(now time.Time, moreComing bool) bool {
		require.NoError(t, w.CommitIfDue(now, moreComing))
		_, sending := w.SendingSince()
		if sending {
			require.NoError(t, w.Finish(<-w.Outcome()))
		}
		return sending
	}
	lastCommit := func() time.Time {
		began, _ := w.SendingSince()
		return began
	}
	require.NoError(t, w.CommitNow())
	require.False(t, begins(lastCommit().Add(time.Hour), false), "nothing has happened")

	f.insert(w, 1)
	require.True(t, begins(lastCommit(), false), "a record, and no more to come")

	f.insert(w, 2)
	require.False(t, begins(lastCommit(), true), "more is coming")
	require.True(t, begins(lastCommit().Add(time.Second), true), "it has lingered long enough")

	w.Reach(at(100))
	require.False(t, begins(lastCommit().Add(time.Second), false), "only the position has moved")
	require.True(t, begins(lastCommit().Add(time.Minute), false), "the position, after a while")

	w.ReachRequest(7)
	require.True(t, begins(lastCommit(), false), "a command waits for its request")
}

func TestFencedWriterCommitsNothing(t *testing.T) {
	f := setUp(t)
	w := f.open()
	f.insert(w, 1)
	w.Reach(at(100))
	f.open()
	require.ErrorIs(t, w.CommitNow(), kafka.ErrFenced)
	require.Zero(t, w.Acknowledgeable())
	values, _ := f.records()
	require.Zero(t, values)
}

func TestChangeOfKeyIsAddedWholeOrNotAtAll(t *testing.T) {
	f := setUp(t)
	w := f.open()
	move := record.Change{Op: record.Update, Before: f.row(1, "v"), After: f.row(2, strings.Repeat("x", 20_000))}
	require.ErrorAs(t, w.Publish(f.route, []record.Change{move}), new(*emit.RowError))
	require.True(t, w.Empty())
}

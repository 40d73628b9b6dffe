package keyindex

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"pgcdc/emit"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/internal/test/sketch"
	"pgcdc/record"
)

// bench is a topic of two partitions, and a store for its index.
type bench struct {
	testing.TB
	Topic
	settings mapping.Settings
	emitter  *emit.Emitter
	dir      string
	store    *Store
}

func newBench(t testing.TB) *bench {
	b := &bench{TB: t, dir: t.TempDir()}
	_, b.Kafka = sketch.Kafka(t)
	made, err := b.Kafka.EnsureTopics(t.Context(), kafka.TopicSpec{Name: "t", Partitions: 2})
	require.NoError(t, err)
	producer, err := b.Kafka.NewProducer(t.Context(), "p")
	require.NoError(t, err)
	b.emitter, b.store = emit.NewEmitter(producer), New(b.dir)
	for _, topic := range made {
		b.Route = &emit.Route{Topic: &topic}
	}
	t.Cleanup(b.store.Close)
	b.migrate("id:int* n:int v:text")
	return b
}

func (b *bench) migrate(columns string) {
	v, _, err := b.settings.Plan(sketch.Name, b.Versions, sketch.Table(b, columns).Shape)
	require.NoError(b, err)
	v.Topic, v.KeyID, v.ValueID = "t", 1, int32(1+v.Number)
	b.Versions = append(b.Versions, v)
	b.Route, err = topics.Route(config.Default(), v, *b.Route.Topic, topics.Publisher{})
	require.NoError(b, err)
}

func (b *bench) row(values []any) record.Row {
	for i, value := range values {
		if n, ok := value.(int); ok {
			values[i] = int64(n)
		}
	}
	row, err := record.NewRow(b.Versions.Latest().Schema, values)
	require.NoError(b, err)
	return row
}

func (b *bench) publish(op record.Op, rows ...[]any) {
	for _, values := range rows {
		c := record.Change{Op: op, After: b.row(values)}
		if op == record.Delete {
			c.Before, c.After = c.After, record.Row{}
		}
		require.NoError(b, b.emitter.Publish(b.Route, []record.Change{c}))
	}
	b.emitter.Begin(b.Context())
	require.NoError(b, b.emitter.Settle(<-b.emitter.Outcome()))
}

func (b *bench) use(work func(*Session)) {
	s, err := b.store.Use(b.Topic)
	require.NoError(b, err)
	defer s.Close()
	work(s)
}

// compare runs a whole comparison of the topic with some rows.
func (b *bench) compare(rows ...[]any) (differing []int, gone []int64, receipt state.Receipt) {
	b.use(func(s *Session) {
		_, err := s.BeginComparison(b.Context())
		require.NoError(b, err)
		require.NoError(b, s.CatchUp(b.Context()))
		var compared Rows
		for _, values := range rows {
			s.Add(&compared, b.row(values))
		}
		differing, receipt, err = s.Compare(b.Context(), &compared)
		require.NoError(b, err)
		require.NoError(b, s.Gone(b.Context(), []int64{1 << 40, 1 << 40}, true, func(keys []record.Row) error {
			for _, key := range keys {
				gone = append(gone, key.Cells()[0].Int())
			}
			return nil
		}))
	})
	return differing, gone, receipt
}

func (b *bench) differing(rows ...[]any) []int {
	differing, _, _ := b.compare(rows...)
	return differing
}

func TestComparisonFindsRowsThatDifferAndKeysThatAreGone(t *testing.T) {
	b := newBench(t)
	b.publish(record.Create, []any{-7, 0, ""}, []any{1, 1, "a"}, []any{2, 2, "b"}, []any{3, nil, ""}, []any{4, 4, "d"}, []any{300, 0, ""})
	require.Empty(t, b.differing([]any{2, 2, "b"}))
	b.publish(record.Update, []any{2, 2, "new"})
	b.publish(record.Delete, []any{4, nil, nil})
	differing, gone, _ := b.compare([]any{4, 4, "d"}, []any{1, 1, "a"}, []any{2, 2, "b"}, []any{3, nil, nil})
	require.Equal(t, []int{0, 2, 3}, differing)
	require.Equal(t, []int64{-7, 300}, gone)
}

// Run this with -race too. Pebble then takes no shortcut from one search to the next, so
// a search that stepped over the deleted keys after its own would take minutes.
func BenchmarkComparisonAmongDeletedKeys(t *testing.B) {
	var rows [][]any
	for i := range 20_000 {
		rows = append(rows, []any{i, i, ""})
	}
	b := newBench(t)
	b.publish(record.Create, rows...)
	b.publish(record.Delete, rows...)
	for t.Loop() {
		require.Len(t, b.differing(rows...), len(rows))
	}
}

func TestDigestsOutlastEverydayMigrations(t *testing.T) {
	b := newBench(t)
	b.publish(record.Create, []any{1, 1, "a"})
	b.migrate("id:int* n:bigint v:text w:text")
	require.Empty(t, b.differing([]any{1, 1, "a", nil}))
	require.NotEmpty(t, b.differing([]any{1, 1, nil, "a"}), "a value counts under its name")
	b.migrate("id:int* n:bigint - w:text")
	require.Empty(t, b.differing([]any{1, 1, nil}))
	b.settings.ExcludeColumns = []string{"n"}
	b.migrate("id:int* n:bigint - w:text")
	require.NotEmpty(t, b.differing([]any{1, nil}), "compaction can remove a secret only once its row has been sent without it")
}

func TestMarksCountOnlyWithTheirReceipt(t *testing.T) {
	b := newBench(t)
	_, _, earlier := b.compare()
	_, _, receipt := b.compare()
	b.store.Close()
	b.use(func(s *Session) {
		require.NoError(t, s.ResumeComparison(receipt))
		require.ErrorIs(t, s.ResumeComparison(earlier), ErrMarksLost)
	})
	require.NoError(t, os.RemoveAll(b.dir))
	b.use(func(s *Session) { require.ErrorIs(t, s.ResumeComparison(receipt), ErrMarksLost) })
}

func TestDamagedStoreIsBuiltAgain(t *testing.T) {
	for _, pattern := range []string{"*.sst", "*.log", "MANIFEST*"} {
		b := newBench(t)
		b.publish(record.Create, []any{1, 1, "a"}, []any{2, 2, "b"})
		b.compare()
		require.NoError(t, b.store.disk.Flush())
		b.compare()
		b.store.Close()
		files, err := filepath.Glob(filepath.Join(b.dir, "*", "data", pattern))
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range files {
			data, err := os.ReadFile(file)
			require.NoError(t, err)
			copy(data, "damaged from its start")
			require.NoError(t, os.WriteFile(file, data, 0o600))
		}
		b.use(func(s *Session) { _ = s.CatchUp(t.Context()) }) // which may be the one to meet the damage
		differing, gone, _ := b.compare([]any{1, 1, "a"})
		require.Empty(t, differing, pattern)
		require.Equal(t, []int64{2}, gone, pattern)
	}
}

func TestIndexThatMayHaveMissedTombstonesStartsAgain(t *testing.T) {
	b := newBench(t)
	b.publish(record.Create, []any{1, 1, "a"})
	b.compare()
	b.use(func(s *Session) { // as if compaction had removed this key and its tombstone
		batch := s.disk.NewBatch()
		set(batch, append(s.id.prefix(kindEntry), 0x80, 0, 0, 0, 0, 0, 0, 9), entry{}.append(nil))
		summary{"t", time.Now().Add(-30 * 24 * time.Hour)}.set(batch, s.id)
		require.NoError(t, s.disk.write(batch, nil))
	})
	_, gone, _ := b.compare()
	require.Equal(t, []int64{1}, gone)
}

func TestStoreIsPrivateSharedAndRemovedWhenUnused(t *testing.T) {
	b := newBench(t)
	b.compare()
	info, err := os.Stat(b.store.disk.dir)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o700), info.Mode().Perm())

	first := b.store
	b.store = New(b.dir)
	b.compare()
	require.NotEqual(t, first.disk.dir, b.store.disk.dir)
	b.store.Close()

	data := first.disk.data()
	first.Tidy(time.Now().Add(time.Hour))
	require.Nil(t, first.disk)
	require.DirExists(t, data)
	first.Tidy(time.Now().Add(2 * keepUnused))
	require.NoDirExists(t, data)
}

func TestMarksOfManyPagesAreTakenInPasses(t *testing.T) {
	defer func(usual int) { pagesAtOnce = usual }(pagesAtOnce)
	pagesAtOnce = 1
	b := newBench(t)
	var rows [][]any
	for id := range 20 { // each partition is a page
		rows = append(rows, []any{id, 0, ""})
	}
	b.publish(record.Create, rows...)
	_, gone, _ := b.compare(rows[6:]...)
	require.ElementsMatch(t, []int64{0, 1, 2, 3, 4, 5}, gone)
}

func BenchmarkComparison(t *testing.B) {
	const rows, chunkRows = 2_000_000, 10_000
	for name, keyOf := range map[string]func(int) int{"serial": func(i int) int { return i }, "random": func(i int) int { return i * 0x1e3779b97f4a7c15 }} {
		t.Run(name, func(t *testing.B) {
			b := newBench(t)
			chunk := func(first int) (values [][]any) {
				for i := range chunkRows {
					values = append(values, []any{keyOf(first + i), i, "some text"})
				}
				return values
			}
			for first := 0; first < rows; first += chunkRows {
				b.publish(record.Create, chunk(first)...)
			}
			timed := func(step string, work func()) {
				start := time.Now()
				work()
				t.ReportMetric(float64(time.Since(start).Nanoseconds())/rows, step+"-ns/row")
			}
			b.use(func(s *Session) {
				timed("build", func() { require.NoError(t, s.CatchUp(t.Context())) })
				timed("compare", func() {
					var compared Rows
					row := b.row([]any{0, 0, "some text"})
					for i := range rows {
						row.Cells()[0], row.Cells()[1] = record.IntCell(int64(keyOf(i))), record.IntCell(int64(i%chunkRows))
						if s.Add(&compared, row); compared.added == chunkRows {
							differing, _, err := s.Compare(t.Context(), &compared)
							require.NoError(t, err)
							require.Empty(t, differing)
							require.NoError(t, s.MergeIfSlow(t.Context()))
						}
					}
				})
				timed("sweep", func() {
					require.NoError(t, s.Gone(t.Context(), []int64{1 << 40, 1 << 40}, true, func([]record.Row) error { return errors.New("no key is gone") }))
				})
			})
		})
	}
}

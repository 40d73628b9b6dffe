package toast

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"pgcdc/catalog"
	"pgcdc/emit/kafka"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/keyindex"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

// finding is why the topic has not given a change its values.
type finding uint8

const (
	notAsked finding = iota
	// doubtful records may be older than a change that the stream has not carried.
	doubtful
	// absent keys have no record, or a delete.
	absent
	// outdated records are older than a dead letter, or do not have the values themselves.
	outdated
)

const (
	// briefCatchUp is how long a lookup may keep those of other tables waiting for its key index.
	briefCatchUp = time.Second
	// keepEvery is how often an index that has been needed is caught up.
	keepEvery = 10 * time.Second
)

var (
	errIndexBehind = errors.New("the key index is not ready")
	errEnough      = errors.New("enough values")
)

// topicReader is what a filler keeps from one read of its topic to the next.
type topicReader struct {
	// versions is nil until the topic is first needed.
	versions catalog.History
	decoder  *topics.Decoder
	mappings map[int]*mapping.Mapping

	// behind says that large rows have been published since keptAt.
	behind  bool
	keptAt  time.Time
	keeping atomic.Bool
}

// askTopic looks for the values that the table has not given.
func (l *Lookup) askTopic(brief bool) (err error) {
	from, someSound := l.Stored.SoundFrom()
	queued := l.Stored.OutdatedKeys()
	var wants []*want
	for _, w := range l.wants {
		switch {
		case w.values != nil || !w.asked || !w.old.Exists():
		case !someSound || slices.ContainsFunc(w.missing, func(i int) bool { return !w.view.recallable[i] }):
			w.topic = doubtful
		default:
			w.queued, wants = queued.Has(w.old.Texts(l.Route.Format.Key())), append(wants, w)
		}
	}
	if len(wants) == 0 {
		return nil
	}
	if t := &l.topic; t.versions == nil {
		t.versions, t.mappings = slices.Clone(l.Stored.History.OnTopic()), map[int]*mapping.Mapping{}
		if t.decoder, err = topics.NewDecoder(t.versions); err != nil {
			return err
		}
	}
	committed := l.Committed()
	return l.Waiter.Await("large values from its topic", func(ctx context.Context) error {
		select {
		case <-committed:
			return l.readTopic(ctx, wants, from, brief)
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// readTopic believes the records from some offsets on, or all of them for nil.
func (l *Lookup) readTopic(ctx context.Context, wants []*want, from []int64, brief bool) error {
	catchUp, cancel := context.WithCancel(ctx)
	defer cancel()
	if brief {
		defer time.AfterFunc(briefCatchUp, cancel).Stop()
	}
	index, err := l.currentIndex(catchUp)
	if err != nil {
		return fmt.Errorf("%w: %w", errIndexBehind, err)
	}
	defer index.Close()

	keys, byPlace := map[keyindex.Place][]byte{}, map[keyindex.Place]*want{}
	for _, w := range wants {
		key, _ := l.Route.Format.EncodeKey(w.old) // one that cannot be encoded has no record
		place, err := index.Find(key)
		switch {
		case err != nil:
			return fmt.Errorf("%w: %w", errIndexBehind, err)
		case !place.Found:
			w.topic = l.findingFor(w, absent, record.Position{})
		case from != nil && place.Offset < from[place.Partition]:
			w.topic = doubtful
		default:
			keys[place], byPlace[place] = key, w
		}
	}
	var mu sync.Mutex
	err = index.Read(ctx, keys, func(place keyindex.Place, r kafka.Record) error {
		mu.Lock()
		defer mu.Unlock()
		if l.cutShort() && len(byPlace) < len(keys) {
			return errEnough
		}
		w := byPlace[place]
		delete(byPlace, place)
		r.Value, l.bytes, l.rows = slices.Clone(r.Value), l.bytes+len(r.Value), l.rows+1
		return l.recall(w, r)
	})
	if errors.Is(err, errEnough) {
		return nil
	}
	for _, w := range byPlace {
		w.topic = doubtful // the topic has lost the record
	}
	return err
}

// findingFor is outdated if the row has had a dead letter since a position, and else otherwise.
func (l *Lookup) findingFor(w *want, otherwise finding, since record.Position) finding {
	if l.diverts() && l.diverted.Since(l.Mapping.Version.Table, w.old.Texts(l.Route.Format.Key()), since) {
		return outdated
	}
	return otherwise
}

func (f *Filler) diverts() bool { return f.Mapping.OnViolation == config.DeadLetter }

// recall takes a change's missing values from its row's last record.
func (l *Lookup) recall(w *want, r kafka.Record) (err error) {
	t := &l.topic
	m, err := t.decoder.Decode(r)
	version := slices.IndexFunc(t.versions, func(v *catalog.Version) bool { return v.Number == m.Version })
	if err != nil || version < 0 || !m.After.Exists() {
		w.topic = doubtful // another producer has written it
		return nil
	}
	if w.topic = l.findingFor(w, notAsked, m.Position); w.topic == outdated {
		return nil
	}
	if t.mappings[version] == nil {
		if t.mappings[version], err = mapping.Compile(t.versions[version]); err != nil {
			return err
		}
	}
	values := make([]record.Cell, len(w.view.columns))
	for _, i := range w.missing {
		var exact bool
		if values[i], exact = l.Mapping.Recall(i, t.mappings[version], m.After, l.Route.OmitOversized); !exact {
			w.topic = outdated
			return nil
		}
	}
	if w.queued {
		w.topic = doubtful // a later change has been withheld
	} else {
		w.values = values
	}
	return nil
}

// currentIndex returns the topic's index once it has all that was committed before the call.
func (f *Filler) currentIndex(ctx context.Context) (*keyindex.Session, error) {
	if f.diverts() {
		if err := f.diverted.CatchUp(ctx); err != nil {
			return nil, err
		}
	}
	index, err := f.indexes.Use(keyindex.Topic{Kafka: f.kafka, Route: f.Route, Versions: f.topic.versions})
	if err != nil {
		return nil, err
	}
	if err := index.CatchUp(ctx); err != nil {
		index.Close()
		return nil, err
	}
	return index, nil
}

func (f *Filler) catchUp(ctx context.Context) error {
	if err := f.builds.Acquire(ctx, 1); err != nil {
		return err
	}
	defer f.builds.Release(1)
	index, err := f.currentIndex(ctx)
	if err == nil {
		index.Close()
	}
	return err
}

func (f *Filler) buildIndex() error { return f.Waiter.Insist("the key index of its topic", f.catchUp) }

// KeepIndex now and then catches up an index that has been needed, so that the next lookup has little to wait for.
func (f *Filler) KeepIndex(now time.Time) {
	t := &f.topic
	if t.versions == nil || !t.behind || now.Sub(t.keptAt) < keepEvery || t.keeping.Swap(true) {
		return
	}
	t.behind, t.keptAt = false, now
	f.background.Go(func() {
		defer t.keeping.Store(false)
		if err := f.catchUp(f.ctx); err != nil {
			slog.Debug("a key index stays behind for now", "table", f.Route.Table, "error", err)
		}
	})
}

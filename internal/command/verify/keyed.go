package verify

import (
	"cmp"
	"context"
	"fmt"

	"pgcdc/internal/store/fold"
	"pgcdc/record"
)

// replica is a topic or a sink: something that should hold a keyed table's rows.
type replica interface {
	// fields names the compared fields.
	fields() []string
	// expect gives the key and image that a published row should have there.
	expect(row record.Row) (key []byte, _ image, err error)
	// keyTexts spells a key for the source, or is nil if no row can have it.
	keyTexts(key []byte) []string
	// scan shows every key, and merge combines a key's images in that order.
	scan(ctx context.Context, see func(key []byte, _ image) error) error
	merge(older, newer image) image
	// catchUp waits for the commits made so far, and shows what has become of the
	// suspects. It is not calm if it knows of more to come for them.
	catchUp(ctx context.Context, suspects *lot) (calm bool, err error)
	// seesEveryState is false if a row can change again before a change arrives.
	seesEveryState() bool
}

const (
	// lotBytes bounds the memory of the suspects that are checked together.
	lotBytes     = 16 << 20
	suspectBytes = 200
	maxRounds    = 5
)

// lot is suspects that are checked again together.
type lot struct {
	suspects map[string]*suspect
	bytes    int
	// offsets are how far a topic has been read for them.
	offsets []int64
}

type suspect struct {
	pair
	// cleared says that the sides have agreed, and moved that one has changed in this round.
	cleared, moved bool
}

func (s *suspect) update(now pair) {
	s.pair, s.moved, s.cleared = now, s.moved || now != s.pair, s.cleared || now.agrees()
}

// comparison compares a keyed table with a replica.
type comparison struct {
	source  *source
	replica replica
	result  *Result
	// found, if set, is told of each difference.
	found func(key []byte, p pair) error
}

func (c *comparison) run(ctx context.Context) error {
	pairs := fold.New(c.merge)
	defer pairs.Close()
	if err := c.collect(ctx, pairs); err != nil {
		return err
	}
	l := &lot{suspects: map[string]*suspect{}}
	err := pairs.Each(func(key, value []byte) error {
		p := unpack(value)
		if p = (pair{cmp.Or(p.table, absent), cmp.Or(p.replica, absent)}); p.agrees() {
			return nil
		}
		l.suspects[string(key)] = &suspect{pair: p}
		if l.bytes += suspectBytes + 2*len(key) + 2*len(value); l.bytes < lotBytes {
			return nil
		}
		return c.recheck(ctx, l)
	})
	if err != nil {
		return err
	}
	return c.recheck(ctx, l)
}

func (c *comparison) merge(older, newer []byte) []byte {
	a, b := unpack(older), unpack(newer)
	if a.replica != "" && b.replica != "" {
		b.replica = c.replica.merge(a.replica, b.replica)
	}
	return pair{cmp.Or(b.table, a.table), cmp.Or(b.replica, a.replica)}.pack(older[:0])
}

func (c *comparison) collect(ctx context.Context, pairs *fold.Map) error {
	var packed []byte
	put := func(key []byte, p pair) error {
		packed = p.pack(packed[:0])
		return pairs.Put(key, packed)
	}
	err := c.source.scan(ctx, c.expected(func(key []byte, i image) error {
		if c.result.Rows++; i == diverted {
			c.result.Diverted++
		}
		return put(key, pair{table: i})
	}))
	if err != nil {
		return err
	}
	return c.replica.scan(ctx, func(key []byte, i image) error { return put(key, pair{replica: i}) })
}

// expected turns a receiver of images into one of the table's rows.
func (c *comparison) expected(see func(key []byte, _ image) error) func(record.Row) error {
	return c.source.published(func(row record.Row, isDiverted bool) error {
		key, i, err := c.replica.expect(row)
		if err != nil {
			return err
		}
		if isDiverted {
			i = diverted
		}
		return see(key, i)
	})
}

// recheck clears or reports each suspect, and leaves the lot empty.
func (c *comparison) recheck(ctx context.Context, l *lot) error {
	l.bytes, l.offsets = 0, nil
	for round := 1; len(l.suspects) > 0; round++ {
		if err := c.reread(ctx, l); err != nil {
			return err
		}
		calm, err := c.replica.catchUp(ctx, l)
		if err != nil {
			return err
		}
		for key, s := range l.suspects {
			switch still := calm && !s.moved; {
			case s.cleared:
			case !still && round < maxRounds:
				s.moved = false
				continue
			case !still && !c.replica.seesEveryState():
				c.result.Busy++
			default:
				if err := c.report([]byte(key), s.pair); err != nil {
					return err
				}
			}
			delete(l.suspects, key)
		}
	}
	return nil
}

func (c *comparison) reread(ctx context.Context, l *lot) error {
	now := make(map[string]image, len(l.suspects))
	err := c.source.lookUp(ctx, c.source.key, l.keyTexts(c.replica), c.expected(func(key []byte, i image) error {
		now[string(key)] = i
		return nil
	}))
	for key, s := range l.suspects {
		s.update(pair{cmp.Or(now[key], absent), s.replica})
	}
	return err
}

func (l *lot) keyTexts(r replica) (keys [][]string) {
	for key := range l.suspects {
		if texts := r.keyTexts([]byte(key)); texts != nil {
			keys = append(keys, texts)
		}
	}
	return keys
}

func (c *comparison) report(key []byte, p pair) error {
	d := p.difference(c.replica.fields())
	d.Key = map[string]string{}
	for i, text := range c.replica.keyTexts(key) {
		d.Key[c.source.key[i].Name] = text
	}
	if len(d.Key) == 0 {
		d.Key["bytes"] = fmt.Sprintf("%q", key)
	}
	if c.result.add(d, 1); c.found == nil {
		return nil
	}
	return c.found(key, p)
}

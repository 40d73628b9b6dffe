package audit

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Faults counts what is wrong with the delivery of a topic's events. The zero
// value means nothing is.
type Faults struct {
	Backwards        int // events at a position before that of their partition's previous one
	Duplicated       int // events with an earlier one's key, operation and position
	MissingTombstone int // deletes whose key's next event is not a tombstone at the same position
	WrongPartition   int // keys outside the partition that Java's producer gives them

	Example string // one of them
}

// CheckOrder counts the faults of one topic's events. partitionBy is as in the table's settings.
func CheckOrder(events []Event, partitionBy ...string) Faults {
	checker := OrderChecker{partitionBy: partitionBy}
	for _, e := range events {
		checker.Add(e)
	}
	return checker.Faults()
}

// OrderChecker is CheckOrder for a stream of events. The zero value is ready.
type OrderChecker struct {
	partitionBy []string
	faults      Faults
	latest      map[int32]Position // by partition
	seen        map[change]struct{}
	unburied    map[string]Event // deletes that await their tombstone, by key
	partitioner kgo.TopicPartitioner
}

type change struct {
	key, op   string
	tombstone bool
	position  Position
}

// Add takes the next event of its partition.
func (c *OrderChecker) Add(e Event) {
	if c.seen == nil {
		c.latest, c.seen, c.unburied = map[int32]Position{}, map[change]struct{}{}, map[string]Event{}
		c.partitioner = kgo.StickyKeyPartitioner(nil).ForTopic("")
	}
	if latest, ok := c.latest[e.Partition]; ok && e.Position.Compare(latest) < 0 {
		c.faults.count(&c.faults.Backwards, "backwards from "+latest.String(), e)
	}
	c.latest[e.Partition] = e.Position

	// Copied rows share a position, so without a key only Compare can tell a twin from a duplicate.
	mayBeTwin := e.RawKey == nil && (e.Op == "r" || e.Op == "")
	id := change{key: string(e.RawKey), op: e.Op, tombstone: e.Tombstone, position: e.Position}
	if _, seen := c.seen[id]; seen && !mayBeTwin {
		c.faults.count(&c.faults.Duplicated, "duplicated", e)
	}
	c.seen[id] = struct{}{}

	if e.RawKey != nil {
		c.checkKey(id.key, e)
	}
}

func (c *OrderChecker) checkKey(key string, e Event) {
	hashed := e.RawKey
	if c.partitionBy != nil {
		var texts []string
		for _, column := range c.partitionBy {
			texts = append(texts, literal(e.Key[column], ","))
		}
		hashed = []byte(strings.Join(texts, "\x00"))
	}
	if c.partitioner.Partition(&kgo.Record{Key: hashed}, max(e.Partitions, 1)) != int(e.Partition) {
		c.faults.count(&c.faults.WrongPartition, "wrong partition", e)
	}
	if deletion, ok := c.unburied[key]; ok && (!e.Tombstone || e.Position != deletion.Position) {
		c.faults.count(&c.faults.MissingTombstone, "no tombstone", deletion)
	}
	delete(c.unburied, key)
	if e.Op == "d" {
		c.unburied[key] = e
	}
}

// Faults returns the counts as if the topic ended here.
func (c *OrderChecker) Faults() Faults {
	faults := c.faults
	for _, deletion := range c.unburied {
		faults.count(&faults.MissingTombstone, "no tombstone", deletion)
	}
	return faults
}

func (f *Faults) count(counter *int, fault string, e Event) {
	*counter++
	if f.Example == "" {
		f.Example = fault + ": " + e.describe()
	}
}

package main

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// change is a record of a table or of the topic of transactions. A tombstone has none of the fields.
type change struct {
	*kgo.Record `json:"-"`

	After  json.RawMessage
	Exact  map[string]string
	Source struct {
		Schema, Table string
		Commit        uint64 `json:"commit_lsn"`
	}
	Transaction *struct {
		ID         string
		Total      int64 `json:"total_order"`
		Collection int64 `json:"data_collection_order"`
	}

	Status, ID  string
	Collections []struct {
		Name  string `json:"data_collection"`
		Count int    `json:"event_count"`
	} `json:"data_collections"`
}

type partition struct {
	topic  string
	number int32
}

// assembler holds records back until their transaction is complete. It reads ahead without a limit.
type assembler struct {
	transactionTopic string
	tables           []string

	ends    []*change
	queues  map[partition][]*change
	arrived map[string]int // by transaction
}

func newAssembler(name string, tables []string) *assembler {
	return &assembler{transactionTopic: name + ".transaction", tables: tables, queues: map[partition][]*change{}, arrived: map[string]int{}}
}

func (a *assembler) add(r *kgo.Record) error {
	c := &change{Record: r}
	if r.Value != nil {
		if err := json.Unmarshal(r.Value, c); err != nil {
			return err
		}
	}
	switch p := (partition{r.Topic, r.Partition}); {
	case r.Topic != a.transactionTopic:
		a.queues[p] = append(a.queues[p], c)
	case c.Status == "END":
		a.ends = append(a.ends, c)
	}
	if c.Transaction != nil {
		a.arrived[c.Transaction.ID]++
	}
	return nil
}

// next returns what can be applied now, in order.
func (a *assembler) next() []*change {
	// Copied rows belong to no transaction, and wait only for those before them in their partition.
	if copied := a.take(func(c *change) bool { return c.Transaction == nil }); len(copied) > 0 || len(a.ends) == 0 {
		return copied
	}
	end, missing := a.ends[0], -a.arrived[a.ends[0].ID]
	for _, collection := range end.Collections {
		if slices.Contains(a.tables, collection.Name) {
			missing += collection.Count
		}
	}
	if missing > 0 {
		return nil
	}
	a.ends = a.ends[1:]
	delete(a.arrived, end.ID)

	// This also takes any records of an earlier transaction that a gap has left without its END.
	commit, _ := strconv.ParseUint(end.ID[strings.Index(end.ID, ":")+1:], 10, 64)
	changes := a.take(func(c *change) bool { return c.Source.Commit <= commit })
	slices.SortStableFunc(changes, func(a, b *change) int { return slices.Compare(a.order(), b.order()) })
	return append(changes, end)
}

func (c *change) order() []int64 {
	if c.Transaction == nil {
		return []int64{int64(c.Source.Commit)}
	}
	return []int64{int64(c.Source.Commit), c.Transaction.Total, c.Transaction.Collection}
}

// take removes records from the front of each partition for as long as they are wanted.
func (a *assembler) take(wanted func(*change) bool) (taken []*change) {
	for p, queue := range a.queues {
		n := slices.IndexFunc(queue, func(c *change) bool { return !wanted(c) })
		if n < 0 {
			n = len(queue)
		}
		taken, a.queues[p] = append(taken, queue[:n]...), queue[n:]
	}
	return taken
}

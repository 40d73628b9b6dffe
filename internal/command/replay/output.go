package replay

import (
	"context"
	"maps"
	"slices"

	"pgcdc/catalog"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
)

const (
	// format is the version of a spill's metadata and of a prefix's progress.
	format = 1
	// formatStyled is that of a spill with a version that is [catalog.Version.Styled].
	formatStyled = 2
	// formatLogging is that of one with events, messages or transactions.
	formatLogging = 3
)

// contents describes what is being written. Its JSON is a spill's metadata.
type contents struct {
	Format int `json:"format"`
	// Kind is the command that first wrote the changes: replay or export.
	Kind     string       `json:"kind"`
	Pipeline string       `json:"pipeline"`
	Source   state.Source `json:"source"`
	From     record.LSN   `json:"from"`
	To       record.LSN   `json:"to"`
	// Partitions has the number that each live topic spreads its keys over.
	Partitions map[string]int `json:"partitions"`
	Logs       []*topics.Log  `json:"logs,omitempty"`

	histories map[record.Table]catalog.History
}

func (c *contents) tables() []record.Table {
	return slices.SortedFunc(maps.Keys(c.histories), record.Table.Compare)
}

// describe gives the contents of some of the live pipeline's tables.
func (e *Env) describe(ctx context.Context, kind string, st *state.State, tables []*state.Table) (*contents, error) {
	live, err := e.Kafka.DescribeTopics(ctx, st.Topics()...)
	if err != nil {
		return nil, err
	}
	c := &contents{
		Format: format, Kind: kind, Pipeline: e.Config.Name, Source: st.Source,
		Partitions: map[string]int{}, histories: map[record.Table]catalog.History{},
	}
	for _, t := range tables {
		c.histories[t.Name] = t.History
		if slices.ContainsFunc(t.History, (*catalog.Version).Styled) {
			c.Format = max(c.Format, formatStyled)
		}
		if slices.ContainsFunc(t.History, (*catalog.Version).IsOutbox) {
			c.Format = formatLogging
		}
		for _, topic := range t.Topics() {
			c.Partitions[topic] = max(live[topic].Partitions, 1)
		}
		if !t.IsOutbox() {
			c.Partitions[t.History.Latest().Topic] = max(t.Partitions, 1)
		}
	}
	return c, nil
}

// progress is how far a source has come.
type progress struct {
	// next is the first position that has not been written.
	next record.Position
	// read counts the rows taken from a spill, and changes those written.
	read, changes int64
}

// destination is a prefix or a folder.
type destination interface {
	// write takes changes of one version. A TRUNCATE must come alone, and right
	// after a call of reach, since it may commit.
	write(ctx context.Context, v *catalog.Version, changes []record.Change) error
	// reach records that everything up to p has been written.
	reach(ctx context.Context, p progress) error
	finish(ctx context.Context) error
}

// output is the one way into a destination.
type output struct {
	progress
	env         *Env
	contents    *contents
	destination destination
	withheld    map[*catalog.Version][]int
}

func (e *Env) output(c *contents, d destination, at progress) *output {
	return &output{progress: at, env: e, contents: c, destination: d, withheld: map[*catalog.Version][]int{}}
}

// write passes changes to the destination. First it erases, in place, the values that
// the present settings leave out.
func (o *output) write(ctx context.Context, v *catalog.Version, changes []record.Change) (err error) {
	if len(changes) == 0 {
		return nil
	}
	fields, known := o.withheld[v]
	if !known && v != messageVersion {
		if fields, err = mapping.SettingsOf(o.env.Config, v.Table).Withheld(o.contents.histories[v.Table], v); err != nil {
			return err
		}
		o.withheld[v] = fields
	}
	for _, field := range fields {
		for i := range changes {
			if c := &changes[i]; c.After.Exists() {
				c.After.Cells()[field] = record.Cell{}
			}
			if c := &changes[i]; c.Before.Exists() && !c.KeyOnly {
				c.Before.Cells()[field] = record.Cell{}
			}
		}
	}
	o.changes += int64(len(changes))
	return o.destination.write(ctx, v, changes)
}

// checkpoint tells the destination how far the output has come. Its progress must cover all that was written.
func (o *output) checkpoint(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return o.destination.reach(ctx, o.progress)
}

// Result is what a replay, an export or a load has written.
type Result struct {
	From    record.LSN `json:"from"`
	To      record.LSN `json:"to"`
	Tables  []string   `json:"tables"`
	Changes int64      `json:"changes"`
	// Repeated says that an earlier call had already done all of it.
	Repeated bool `json:"repeated,omitempty"`
}

func (o *output) finish(ctx context.Context) (Result, error) {
	o.next = record.Position{Commit: o.contents.To + 1}
	if err := o.checkpoint(ctx); err != nil {
		return Result{}, err
	}
	result := Result{From: o.contents.From, To: o.contents.To, Tables: []string{}, Changes: o.changes}
	for _, name := range o.contents.tables() {
		result.Tables = append(result.Tables, name.String())
	}
	return result, o.destination.finish(ctx)
}

package replay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"pgcdc/catalog"
	"pgcdc/emit"
	"pgcdc/internal/command/choose"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/spill"
)

// LoadRequest says what to publish of a spill, and under what prefix.
type LoadRequest struct {
	Dir, Prefix string
	Tables      []string
	// Since is nil for every row.
	Since *Since
}

// identity is the text by which a prefix recognizes a repeated request. It names the
// spill by its checksum, so that the folder may be moved between two calls.
func (r LoadRequest) identity(m *spill.Manifest) string {
	words := []string{fmt.Sprintf("load (the spill with checksum %.16s)", m.SHA256)}
	if r.Since != nil {
		words = append(words, "--since", r.Since.Column+"="+r.Since.Value)
	}
	return strings.Join(append(words, slices.Sorted(slices.Values(r.Tables))...), " ")
}

// Load publishes a spill, once all of it has been verified.
func (e *Env) Load(ctx context.Context, request LoadRequest) (Result, error) {
	reader, err := spill.Open(request.Dir)
	if err != nil {
		return Result{}, err
	}
	c, err := contentsOf(request.Dir, &reader.Manifest)
	if err != nil {
		return Result{}, err
	}
	if err := c.narrow(request.Tables); err != nil {
		return Result{}, err
	}
	filter, err := newFilter(request.Since, c)
	if err != nil {
		return Result{}, err
	}
	target, err := e.inspect(ctx, request.Prefix, request.identity(&reader.Manifest))
	if err != nil {
		return Result{}, err
	}
	if result, done := target.done(); done {
		return result, nil
	}
	out, err := target.claim(ctx, c)
	if err != nil {
		return Result{}, err
	}
	if err := copySpill(ctx, reader, filter, out); err != nil {
		return Result{}, err
	}
	filter.report()
	return out.finish(ctx)
}

// narrow keeps the tables that a command's arguments name or match.
func (c *contents) narrow(arguments []string) error {
	all := state.New()
	for name, history := range c.histories {
		all.Table(name).History = history
	}
	for _, l := range c.Logs {
		all.SetLog(l)
	}
	tables, logs, err := choose.WithLogs(all, arguments...)
	if err != nil {
		return err
	}
	clear(c.histories)
	kept := map[string]bool{}
	for _, t := range tables {
		c.histories[t.Name] = t.History
		for _, topic := range t.Topics() {
			kept[topic] = true
		}
	}
	c.Logs = slices.DeleteFunc(c.Logs, func(l *topics.Log) bool { return l.Kind != emit.Transactions && !slices.Contains(logs, l) })
	for _, l := range c.Logs {
		kept[l.Topic] = true
	}
	maps.DeleteFunc(c.Partitions, func(topic string, _ int) bool { return !kept[topic] })
	return nil
}

func copySpill(ctx context.Context, reader *spill.Reader, filter *filter, out *output) error {
	skip := out.read
	for batch, err := range reader.Batches() {
		if err != nil {
			return err
		}
		skipped := min(skip, int64(len(batch.Changes)))
		skip -= skipped
		v := out.contents.histories[batch.Table].Number(batch.Version)
		if batch.Table == messageVersion.Table && out.contents.has(emit.Messages) {
			v = messageVersion
		}
		if err := copyChanges(ctx, v, batch.Changes[skipped:], filter, out); err != nil {
			return err
		}
		out.env.Progress(float64(out.read) / float64(reader.Manifest.Rows))
	}
	return nil
}

// copyChanges writes changes, each TRUNCATE by itself. v is nil for a table that is not
// wanted, whose changes are only counted as read.
func copyChanges(ctx context.Context, v *catalog.Version, changes []record.Change, filter *filter, out *output) error {
	for len(changes) > 0 {
		n := len(changes)
		if i := slices.IndexFunc(changes, func(c record.Change) bool { return c.Op == record.Truncate }); i >= 0 {
			n = max(i, 1)
		}
		if v != nil {
			if err := out.write(ctx, v, filter.apply(v, changes[:n])); err != nil {
				return err
			}
		}
		if out.contents.has(emit.Transactions) {
			out.next = record.Position{Commit: changes[n-1].Position.Commit}
		}
		changes, out.read = changes[n:], out.read+int64(n)
		if err := out.checkpoint(ctx); err != nil {
			return err
		}
	}
	return nil
}

package replay

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"pgcdc/emit"
	"pgcdc/internal/command/choose"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/pointintime"
	"pgcdc/internal/store/state"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/fault"
	"pgcdc/record/spill"
)

// Request says what to replay, and either under what prefix or into what folder.
type Request struct {
	// From and To are as [pointintime.Parse] reads them. To may be empty.
	From, To    string
	Tables      []string
	Prefix, Dir string
}

// Range parses the request's ends. to is nil for the live position.
func (r Request) Range(now time.Time) (from pointintime.Point, to *pointintime.Point, err error) {
	if from, err = pointintime.Parse(r.From, now); err != nil || r.To == "" {
		return from, nil, err
	}
	end, err := pointintime.Parse(r.To, now)
	if err == nil && from.IsTime() == end.IsTime() && (end.LSN < from.LSN || end.Time.Before(from.Time)) {
		err = fault.Advise(fmt.Errorf("--to %s is before --from %s", r.To, r.From), "swap them")
	}
	return from, &end, err
}

// identity is the text by which a prefix recognizes a repeated request. It keeps a
// duration such as 15m as it was typed, so that the same command resumes later.
func (r Request) identity(pipeline string) string {
	words := []string{"replay --name", pipeline, "--from", r.From}
	if r.To != "" {
		words = append(words, "--to", r.To)
	}
	return strings.Join(append(words, slices.Sorted(slices.Values(r.Tables))...), " ")
}

// replayer is one call of Replay.
type replayer struct {
	*Env
	db      *postgres.DB
	window  *window
	state   *state.State
	history *pointintime.History
}

// Replay decodes a range of the WAL again, with the catalog as it was.
func (e *Env) Replay(ctx context.Context, db *postgres.DB, request Request) (_ Result, err error) {
	from, to, err := request.Range(time.Now())
	if err != nil {
		return Result{}, err
	}
	var target *prefix
	var writer *spill.Writer
	if request.Dir != "" {
		if writer, err = spill.Create(request.Dir); err != nil {
			return Result{}, err
		}
		defer writer.Abort()
	} else if target, err = e.inspect(ctx, request.Prefix, request.identity(e.Config.Name)); err != nil {
		return Result{}, err
	} else if result, done := target.done(); done {
		return result, nil
	}

	r := &replayer{Env: e, db: db}
	defer r.close()
	c, err := r.open(ctx, request.Tables)
	if err == nil && (target == nil || target.earlier() == nil) {
		err = r.resolve(ctx, c, from, to)
	}
	if err != nil {
		return Result{}, err
	}
	out := e.output(c, folder{writer, c}, progress{next: record.Position{Commit: c.From}})
	if target != nil {
		if out, err = target.claim(ctx, c); err != nil {
			return Result{}, err
		}
	}
	return r.run(ctx, out)
}

// open holds the window first, so that it cannot move on while the pipeline catches up.
func (r *replayer) open(ctx context.Context, arguments []string) (_ *contents, err error) {
	if r.state, err = state.Load(ctx, r.Kafka, r.Config.Name); err != nil {
		return nil, err
	}
	if _, _, err := choose.WithLogs(r.state, arguments...); err != nil {
		return nil, err
	}
	if r.window, err = holdWindow(ctx, r.Config, r.db, r.state.Source); err != nil {
		return nil, err
	}
	if r.state, err = r.caughtUp(ctx, r.db); err != nil {
		return nil, err
	}
	if r.history, err = pointintime.Open(ctx, r.Kafka, r.state); err != nil {
		return nil, err
	}
	tables, logs, err := choose.WithLogs(r.state, arguments...)
	if err != nil {
		return nil, err
	}
	for _, l := range logs {
		if t := r.state.Tables[l.Table]; t != nil && !slices.Contains(tables, t) {
			return nil, fault.Advise(fmt.Errorf("topic %s has events of %s", l.Topic, t.Name), "name that table")
		}
	}
	c, err := r.describe(ctx, "replay", r.state, slices.DeleteFunc(tables, func(t *state.Table) bool {
		if t.Poll.Column != "" {
			slog.Warn("a polled source has nothing in the WAL, and is not replayed", "table", t.Name)
		}
		return t.Poll.Column != "" || len(arguments) == 0 && r.deselects(t.Name)
	}))
	if err == nil {
		c.addLogs(r.Config, r.state, len(arguments) == 0 || slices.ContainsFunc(logs, func(l *topics.Log) bool { return l.Kind == emit.Messages }))
	}
	return c, err
}

func (r *replayer) close() {
	if r.window != nil {
		r.window.close()
	}
}

func (r *replayer) resolve(ctx context.Context, c *contents, from pointintime.Point, to *pointintime.Point) (err error) {
	if err := requirePublished(r.state, from); err != nil {
		return err
	}
	c.From = from.LSN
	if from.IsTime() {
		last, next, err := r.history.Around(ctx, from.Time)
		if err != nil {
			return err
		}
		// Any LSN between the two will do, and the window may start between them.
		c.From = last + 1
		if last >= r.state.Source.Since {
			c.From = min(max(c.From, r.window.start), next)
		}
	}
	if c.From < r.window.start {
		return r.window.errBefore(from.String())
	}
	if c.To, err = through(ctx, r.state, r.history, to); err != nil {
		return err
	}
	if to != nil && to.IsTime() != from.IsTime() && c.To+1 < c.From {
		return fault.Advise(fmt.Errorf("the replay would end at %s, before it starts at %s", c.To, c.From), "give a later --to")
	}
	c.To = max(c.To, c.From-1)
	return nil
}

func (r *replayer) run(ctx context.Context, out *output) (Result, error) {
	c := out.contents
	if out.next.Commit <= c.To {
		slog.Info("replaying", "from", out.next, "to", c.To, "tables", len(c.histories))
		stream, err := r.window.stream(ctx, out.next.Commit)
		if err != nil {
			return Result{}, err
		}
		if err := newDecoding(r, out).follow(ctx, stream); err != nil {
			return Result{}, err
		}
	}
	return out.finish(ctx)
}

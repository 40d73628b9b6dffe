package engine

import (
	"context"
	"fmt"
	"log/slog"
	"strings"

	"pgcdc/emit"
	"pgcdc/internal/config"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/commit"
	"pgcdc/internal/store/topics"
	"pgcdc/record"
	"pgcdc/record/fault"
)

// openLogs prepares the topics of messages and of transactions, as far as the settings want them.
func (p *Pipeline) openLogs(ctx context.Context, h *held) (map[emit.LogKind]*emit.Log, error) {
	routes, st := map[emit.LogKind]*emit.Log{}, h.writer.State()
	for _, kind := range topics.LogKinds(p.cfg) {
		l := st.NextLog(p.cfg, kind)
		if holder, taken := st.Taken().Holder(l.Topic); taken && st.Logs[l.Topic] == nil {
			return nil, fault.Permanent(fmt.Errorf("topic %s is that of table %s", l.Topic, holder), "give the pipeline another name, or turn that log off")
		}
		if l.Generation > 1 && st.Logs[l.Topic] == nil {
			slog.Warn("a log has another encoding, and goes on in a new topic", "topic", l.Topic, "fix", "move its consumers")
		}
		if err := h.topics.EnsureLog(ctx, l); err != nil {
			return nil, err
		}
		if err := p.schemas.RegisterLog(ctx, st, l); err != nil {
			return nil, err
		}
		l, topic := l.On(*h.topics.Lookup(l.Topic), h.writer.Resumed().Commit)
		st.SetLog(l)
		routes[kind] = l.Route(p.cfg, topic, topics.Publisher{Release: p.release, Pipeline: p.cfg.Name, Database: st.Source.Database})
	}
	return routes, nil
}

// messenger publishes the application's logical messages.
type messenger struct {
	cfg    *config.Config
	writer *commit.Writer
	// log is nil if the settings select none.
	log *emit.Log
	// noted has the prefixes that are known not to be published. It outlives sessions.
	noted map[string]bool
}

func (m *messenger) take(prefix, content string, at record.Origin) error {
	const maxNoted, maxPrefix = 100, 200
	if m.cfg.SelectsMessage(prefix) {
		return m.writer.PublishMessage(m.log, at, prefix, content)
	}
	prefix = prefix[:min(len(prefix), maxPrefix)]
	if m.noted[prefix] || len(m.noted) >= maxNoted || postgres.IsWatermark(prefix, content) {
		return nil
	}
	fix := "add the prefix to the setting messages, if they should be"
	if prefix == config.WatermarkPrefix {
		fix = "give them another prefix, since pgcdc has that one for itself"
	}
	m.noted[strings.Clone(prefix)] = true
	slog.Info("logical messages with a prefix are not published", "prefix", prefix, "first", at.LSN, "fix", fix)
	return nil
}

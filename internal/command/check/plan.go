package check

import (
	"errors"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/mapping/migration"
	"pgcdc/internal/store/topics"
)

// plan works out the version that a table would have if the pipeline saw it now.
func plan(settings mapping.Settings, poll *config.Poll, t *catalog.Table, history catalog.History) (*catalog.Version, catalog.Difference, error) {
	return migration.Policy{Table: t.Name, Settings: settings, Poll: poll}.Plan(history, t.Shape)
}

func asProblem(err error) catalog.Problem {
	if p, ok := errors.AsType[catalog.Problem](err); ok {
		return p
	}
	return catalog.Problem{Kind: catalog.Misconfigured, Cause: err.Error(), Fix: "correct the table's settings"}
}

// consequence says what the pipeline does at a breaking change of a version's topic.
func consequence(cfg *config.Config, v *catalog.Version, d catalog.Difference) string {
	switch migration.ActionFor(d, cfg.OnBreakingChange) {
	case migration.Stop:
		return "the pipeline stops there"
	case migration.NewTopic:
		return "it moves to topic " + topics.Name(cfg.Name, v.Table, v.Generation+1, nil)
	default:
		return "consumers of " + v.Topic + " meet records that they may not read"
	}
}

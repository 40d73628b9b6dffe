package check

import (
	"errors"

	"pgcdc/catalog"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/store/topics"
)

// plan works out the version that a table would have if the pipeline saw it now.
func plan(settings mapping.Settings, poll *config.Poll, t *catalog.Table, history catalog.History) (_ *catalog.Version, _ catalog.Difference, err error) {
	shape := t.Shape
	if poll != nil {
		if shape, err = mapping.Polled(t.Name, shape, poll); err != nil {
			return nil, catalog.Difference{}, err
		}
	}
	return settings.Plan(t.Name, history, shape)
}

func asProblem(err error) catalog.Problem {
	if p, ok := errors.AsType[catalog.Problem](err); ok {
		return p
	}
	return catalog.Problem{Kind: catalog.Misconfigured, Cause: err.Error(), Fix: "correct the table's settings"}
}

// consequence says what the pipeline does at a breaking change.
func consequence(cfg *config.Config, v *catalog.Version, d catalog.Difference) string {
	switch {
	case cfg.OnBreakingChange == config.Stop:
		return "the pipeline stops there"
	case cfg.OnBreakingChange == config.BreakSameTopic && !d.KeyChanged:
		return "consumers of " + v.Topic + " meet records that they may not read"
	}
	return "it moves to topic " + topics.Name(cfg.Name, v.Table, v.Generation+1, nil)
}

package kafka

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	kafkago "github.com/segmentio/kafka-go"
)

// CleanupPolicy is the one setting that is never given up to a cluster's topic
// policy, since it decides whether the topic keeps its data.
const CleanupPolicy = "cleanup.policy"

// kind is the same for specs that differ only in name.
func (s TopicSpec) kind() string {
	return fmt.Sprint(s.Partitions, s.ReplicationFactor, s.Settings, s.Fixed)
}

// essential is the spec without the settings that can be given up.
func (s TopicSpec) essential() TopicSpec {
	settings := map[string]string{}
	for name, value := range s.Settings {
		if name == CleanupPolicy || slices.Contains(s.Fixed, name) {
			settings[name] = value
		}
	}
	s.Settings = settings
	return s
}

func againstPolicy(err error) bool {
	return hasCode(err, kafkago.PolicyViolation, kafkago.InvalidConfiguration)
}

// NearestSettings returns the settings nearest to the spec's with which the cluster
// would create the topic, which must not exist. It creates nothing.
//
// A policy is code on the broker, and its messages have no format, so the only way
// to learn its limits is to ask. A refused number moves towards the broker's
// default until it is allowed. Any other refused setting is left out.
func (c *Client) NearestSettings(ctx context.Context, spec TopicSpec) (map[string]string, error) {
	l, err := c.layout(ctx)
	if err != nil {
		return nil, err
	}
	validate := func(trial TopicSpec) (creation, error) {
		answers, err := c.create(ctx, l.controller, []TopicSpec{trial}, validateOnly)
		return answers[trial.Name], err
	}
	allowed := spec.essential()
	bare, err := validate(allowed)
	if err != nil {
		return nil, err
	}
	if bare.refusal != nil {
		return nil, bare.refusal
	}
	for _, setting := range slices.Sorted(maps.Keys(spec.Settings)) {
		value, found, err := nearest(spec.Settings[setting], bare.settings[setting], func(value string) (bool, error) {
			trial := allowed
			trial.Settings = maps.Clone(allowed.Settings)
			trial.Settings[setting] = value
			answer, err := validate(trial)
			if err != nil || againstPolicy(answer.refusal) {
				return false, err
			}
			return true, answer.refusal
		})
		if err != nil {
			return nil, err
		}
		if found {
			allowed.Settings[setting] = value
		}
	}
	return allowed.Settings, nil
}

// nearest bisects between a wanted value and the broker's default.
func nearest(wanted, standard string, allows func(string) (bool, error)) (value string, found bool, err error) {
	if found, err = allows(wanted); found || err != nil {
		return wanted, found, err
	}
	refused, allowed, format, numeric := asIntegers(wanted, standard)
	if !numeric {
		return "", false, nil
	}
	if found, err = allows(format(allowed)); !found || err != nil {
		return "", false, err
	}
	for {
		middle := refused&allowed + (refused^allowed)>>1 // their sum may overflow
		if middle == refused || middle == allowed {
			return format(allowed), true, nil
		}
		switch ok, err := allows(format(middle)); {
		case err != nil:
			return "", false, err
		case ok:
			allowed = middle
		default:
			refused = middle
		}
	}
}

// asIntegers reads two values of one setting, counting ratios in hundredths.
func asIntegers(wanted, standard string) (w, s int64, format func(int64) string, numeric bool) {
	parse := func(text string) (int64, error) {
		if text == "-1" { // Kafka's way to say that there is no limit
			return math.MaxInt64, nil
		}
		return strconv.ParseInt(text, 10, 64)
	}
	format = func(n int64) string { return strconv.FormatInt(n, 10) }
	if strings.Contains(wanted+standard, ".") {
		parse = func(text string) (int64, error) {
			ratio, err := strconv.ParseFloat(text, 64)
			return int64(math.Round(100 * ratio)), err
		}
		format = func(n int64) string { return strconv.FormatFloat(float64(n)/100, 'f', -1, 64) }
	}
	w, wantedErr := parse(wanted)
	s, standardErr := parse(standard)
	return w, s, format, wantedErr == nil && standardErr == nil
}

// ValidateTopics returns, by name, why EnsureTopics could not create each of the
// topics that it could not. It creates nothing.
func (c *Client) ValidateTopics(ctx context.Context, specs ...TopicSpec) (refusals map[string]error, err error) {
	defer during(&err, "validate topics")
	if len(specs) == 0 {
		return nil, nil
	}
	refusals = map[string]error{}
	err = throughFailover(ctx, func() error {
		l, err := c.layout(ctx)
		if err != nil {
			return err
		}
		full, err := c.create(ctx, l.controller, specs, validateOnly)
		if err != nil {
			return err
		}
		var essentials []TopicSpec
		for _, spec := range specs {
			if full[spec.Name].refusal != nil {
				essentials = append(essentials, spec.essential())
			}
		}
		bare, err := c.create(ctx, l.controller, essentials, validateOnly)
		for name, answer := range bare {
			if answer.refusal != nil && !hasCode(answer.refusal, kafkago.TopicAlreadyExists) {
				refusals[name] = answer.refusal
			}
		}
		return err
	})
	return refusals, err
}

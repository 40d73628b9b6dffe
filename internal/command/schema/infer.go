package schema

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"go.yaml.in/yaml/v3"

	"pgcdc/catalog"
	"pgcdc/catalog/live"
	"pgcdc/internal/command/screen"
	"pgcdc/internal/config"
	"pgcdc/internal/mapping"
	"pgcdc/internal/source/postgres"
	"pgcdc/internal/store/state"
	"pgcdc/record"
	"pgcdc/record/contract"
)

// Infer writes, as a config file, a contract that a table satisfies. The state,
// which may be empty, knows the excluded columns that have been renamed.
func Infer(ctx context.Context, cfg *config.Config, db *postgres.DB, s *state.State, name config.Pattern) (text string, err error) {
	err = db.Consistently(ctx, func(tx pgx.Tx) error {
		entries, err := live.List(ctx, tx)
		if err != nil {
			return err
		}
		t, entry, err := db.Pick(ctx, tx, slices.DeleteFunc(entries, func(e live.Entry) bool { return e.Partition }), name.Pick)
		if err != nil {
			return err
		}
		settings := mapping.SettingsOf(cfg, t.Name)
		settings.Contract = nil
		v, _, err := settings.Plan(t.Name, s.Table(t.Name).History, t.Shape)
		if err != nil {
			return err
		}
		documents := slices.DeleteFunc(slices.Clone(v.Shape.Columns), func(c catalog.Column) bool {
			return contract.TypeOf(c.Type.Field(c.Name)) != contract.JSON || !settings.Publishes(&v.Shape, c)
		})
		samples, err := sample(ctx, tx, t, entry.Logged, documents)
		if err != nil {
			return fmt.Errorf("sample the documents of %s: %w", t.Name, err)
		}
		text, err = write(v, samples)
		return err
	})
	return text, err
}

func write(v *catalog.Version, samples []*documents) (string, error) {
	fields := node()
	for _, f := range v.Schema.Fields() {
		fields.Content = append(fields.Content, scalar(f.Name), declare(v, f))
	}
	rules := node("strict", &yaml.Node{Kind: yaml.ScalarNode, Value: "false"}, "on_violation", config.Stop, "fields", fields)
	file := node("table", node(v.Table.String(), node("contract", rules)))
	file.HeadComment = "Add this to the table's settings, and keep those that it has."
	text, err := encode(file)
	if err != nil {
		return "", err
	}
	suggestion, err := suggestFlatten(v, samples)
	return text + suggestion, err
}

func declare(v *catalog.Version, f record.Field) *yaml.Node {
	field := node("type", string(contract.TypeOf(f)))
	field.Style = yaml.FlowStyle
	c, _ := v.Shape.Column(f.Name)
	switch {
	case f.Nullable && !c.NotNull:
	case f.Nullable && f.Array:
		field.LineComment = "NOT NULL, but an array of several dimensions is published as null"
	case f.Nullable && f.Refinement == record.Decimal:
		field.LineComment = "NOT NULL, but a NaN is published as null"
	default:
		field.Content = append(field.Content, scalar("required"), &yaml.Node{Kind: yaml.ScalarNode, Value: "true"})
	}
	return field
}

// suggestFlatten writes its suggestion as YAML comments, since rows outside the sample may not fit.
func suggestFlatten(v *catalog.Version, samples []*documents) (string, error) {
	flatten, taken := node(), map[string]bool{}
	for _, d := range samples {
		keys := node()
		for _, key := range d.commonKeys() {
			if field := d.column + "_" + key; v.Schema.IndexOf(field) < 0 && !taken[field] {
				keys.Content, taken[field] = append(keys.Content, scalar(key), scalar(string(d.keys[key].bestType()))), true
			}
		}
		if len(keys.Content) > 0 {
			flatten.Content = append(flatten.Content, scalar(d.column), keys)
		}
	}
	if len(flatten.Content) == 0 {
		return "", nil
	}
	text, err := encode(node("flatten", flatten))
	suggestion := fmt.Sprintf("    ## Uncomment to publish these keys as fields. They fit a sample of %s.\n", screen.Count(samples[0].rows, "row"))
	for line := range strings.Lines(text) {
		suggestion += "    # " + line
	}
	return suggestion, err
}

// node makes an ordered mapping of keys and values, each a string or a node.
func node(items ...any) *yaml.Node {
	n := &yaml.Node{Kind: yaml.MappingNode}
	for _, item := range items {
		if text, ok := item.(string); ok {
			item = scalar(text)
		}
		n.Content = append(n.Content, item.(*yaml.Node))
	}
	return n
}

func scalar(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if screen.Safe(text) != text || text == "<<" {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func encode(n *yaml.Node) (string, error) {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := encoder.Encode(n)
	return text.String(), err
}

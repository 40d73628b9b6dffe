package config

import (
	"os"
	"reflect"
	"strings"

	"github.com/spf13/pflag"
	"go.yaml.in/yaml/v3"
)

const defaultFile = "pgcdc.yaml"

// Load reads the settings. A flag beats a variable, which beats the file, which
// beats the default. The error lists everything that is wrong, and where.
func Load(flags *pflag.FlagSet) (*Config, error) {
	c, root := Default(), &place{report: &report{}}
	if path := fileToRead(flags); path != "" {
		node, err := readFile(path)
		if err != nil {
			return nil, err
		}
		root.source = path
		root.decode(node, key{value: reflect.ValueOf(c).Elem()})
	}
	for _, k := range c.flatKeys() {
		// Compose and systemd pass a variable that nobody set as an empty one.
		if text := os.Getenv(k.variable()); text != "" {
			root.override(k, k.variable(), text)
		}
		if flag := flags.Lookup(k.flag()); flag != nil {
			// A command may have a flag of its own by the same name.
			if value, ours := flag.Value.(*flagValue); ours && value.given {
				root.override(k, "--"+k.flag(), value.text)
			}
		}
	}
	c.check(root)
	if err := root.report.err(); err != nil {
		return nil, err
	}
	return c, nil
}

func fileToRead(flags *pflag.FlagSet) string {
	if path, _ := flags.GetString("config"); path != "" {
		return path
	}
	if path := os.Getenv("PGCDC_CONFIG"); path != "" {
		return path
	}
	if _, err := os.Lstat(defaultFile); err == nil {
		return defaultFile
	}
	return ""
}

func (p *place) override(k key, source, text string) {
	for name := range strings.SplitSeq(k.name, ".") {
		p = p.at(name)
	}
	p.source, p.line, p.children, p.undecoded = source, 0, nil, false
	p.decode(&yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}, k)
}

package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"go.yaml.in/yaml/v3"

	"pgcdc/record/fault"
)

const (
	maxFileSize = 4 << 20
	// maxWeight bounds a document with its aliases written out, where a node
	// weighs its text and nodeWeight more.
	maxWeight  = 16 << 20
	nodeWeight = 32
)

var (
	yamlErrorPattern = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line ([0-9]+): )?(.*)$`)
	anchorPattern    = regexp.MustCompile(`^unknown anchor '(.*)' referenced$`)
)

func readFile(path string) (*yaml.Node, error) {
	data, err := readAtMost(path, maxFileSize)
	if err != nil {
		return nil, fault.Advise(fmt.Errorf("cannot read the settings: %w", err), "name a YAML file with --config or PGCDC_CONFIG")
	}
	root := &yaml.Node{Kind: yaml.MappingNode, Line: 1}
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(path, data, err)
		case isNull(document.Content[0]):
			continue
		case len(root.Content) > 0:
			return nil, fault.Advise(fmt.Errorf("%s:%d: a second YAML document begins", path, document.Line),
				"remove the ---, or give each pipeline a file")
		}
		root = document.Content[0]
		if weigh(root, map[*yaml.Node]int{}) > maxWeight {
			return nil, fault.Advise(fmt.Errorf("%s: too many values, counting what aliases repeat", path),
				"nest fewer aliases, and none inside its own anchor")
		}
	}
}

func readAtMost(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %s", path, Size(limit))
	}
	return data, err
}

func syntaxError(path string, data []byte, err error) error {
	parts := yamlErrorPattern.FindStringSubmatch(err.Error())
	line, cause := parts[1], parts[2]
	// The supposed anchor may be a password that starts with a star.
	if anchor := anchorPattern.FindStringSubmatch(cause); anchor != nil {
		cause = "a value starts with * but names no anchor"
		if before, _, found := bytes.Cut(data, []byte("*"+anchor[1])); found {
			line = fmt.Sprint(1 + bytes.Count(before, []byte("\n")))
		}
	}
	if line != "" {
		path += ":" + line
	}
	return fault.Advise(fmt.Errorf("%s: not valid YAML: %s", path, cause),
		"save the file as UTF-8, use plain spaces to indent and after a colon, close every bracket and quote, and quote values that start with * or hold \": \"")
}

// weigh visits each node once, however often aliases repeat it.
func weigh(node *yaml.Node, anchors map[*yaml.Node]int) int {
	if node.Kind == yaml.AliasNode {
		return anchors[node.Alias]
	}
	if node.Anchor != "" {
		anchors[node] = maxWeight + 1 // met from inside itself, it has no end
	}
	weight := nodeWeight + len(node.Value)
	for _, child := range node.Content {
		weight = min(weight+weigh(child, anchors), maxWeight+1)
	}
	if node.Anchor != "" {
		anchors[node] = weight
	}
	return weight
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func resolve(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

package interop

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func readFile(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(root + path)
	require.NoError(t, err)
	return string(text)
}

// A block of code that follows a link to an example is a quote from it.
var quote = regexp.MustCompile("\\]\\(\\.\\./(examples/[^)]+)\\)[^`]*?\n```\\w+\n((?s:.*?))```")

func TestDocsQuoteTheExamples(t *testing.T) {
	words := func(text string) string { return strings.Join(strings.Fields(text), " ") }
	var quoted []string
	for _, match := range quote.FindAllStringSubmatch(readFile(t, "docs/consumers.md")+readFile(t, "docs/debezium.md"), -1) {
		require.Contains(t, words(readFile(t, match[1])), words(match[2]), match[1])
		quoted = append(quoted, match[1])
	}
	require.Subset(t, quoted, []string{
		"examples/go/main.go", "examples/python/table.py", "examples/flink/copy.sql", "examples/connect/jdbc-sink.json",
	})
}

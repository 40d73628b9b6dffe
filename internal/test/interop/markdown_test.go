//go:build interop

package interop

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// section returns what stands under a second-level heading.
func section(t testing.TB, path, heading string) string {
	_, text, found := strings.Cut(readFile(t, path), "\n## "+heading+"\n")
	require.True(t, found, "%s lacks the heading %s", path, heading)
	text, _, _ = strings.Cut(text, "\n## ")
	return text
}

// tableRows returns the cells of the table rows that begin with code.
func tableRows(text string) (rows [][]string) {
	for line := range strings.Lines(text) {
		if strings.HasPrefix(line, "| `") {
			rows = append(rows, strings.Split(strings.Trim(line, "| \n"), " | "))
		}
	}
	return rows
}

var codeSpan = regexp.MustCompile("`([^`]+)`")

func codeSpans(text string) (spans []string) {
	for _, match := range codeSpan.FindAllStringSubmatch(text, -1) {
		spans = append(spans, match[1])
	}
	return spans
}

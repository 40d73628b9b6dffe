package replay

import (
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize/english"

	"pgcdc/internal/command/screen"
)

// Text is the result for people. verb says what was done, and into where it went.
func (r Result) Text(verb, into string) string {
	if r.Repeated {
		verb = "nothing to do: an earlier call " + verb
	}
	span := fmt.Sprintf("from %s to %s", r.From, r.To)
	if r.From == r.To {
		span = "at " + r.To.String()
	}
	return fmt.Sprintf("%s %s of %s %s into %s\n", verb, screen.Count(r.Changes, "row"), english.Plural(len(r.Tables), "table", ""), span, into)
}

// Text is the result for people.
func (r SeekResult) Text() string {
	rows := [][]string{{"TOPIC", "PARTITION", "OFFSET"}}
	for _, topic := range slices.Sorted(maps.Keys(r.Offsets)) {
		for partition, offset := range r.Offsets[topic] {
			rows = append(rows, []string{topic, fmt.Sprint(partition), fmt.Sprint(offset)})
		}
	}
	verb := "would move"
	if r.Moved {
		verb = "moved"
	}
	return screen.Columns(rows) + fmt.Sprintf("%s group %s to %s\n", verb, r.Group, r.LSN)
}

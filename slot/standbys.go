package slot

import (
	"regexp"
	"slices"
	"strings"
)

// Standbys is the server's synchronous_standby_names. Any replication connection
// that it matches, a logical one too, can release commits that wait for a replica.
type Standbys string

var standbyName = regexp.MustCompile(`"(?:[^"]|"")*"|[^\s,()]+`)

// Lists reports whether the setting contains an application's name. Pass "*" to ask for the wildcard.
func (s Standbys) Lists(name string) bool {
	return slices.ContainsFunc(standbyName.FindAllString(string(s), -1), func(listed string) bool {
		return strings.EqualFold(listed, name) || strings.EqualFold(listed, identifier(name))
	})
}

// MatchesByAccident reports whether only a wildcard makes an application a synchronous replica.
func (s Standbys) MatchesByAccident(application string) bool {
	return s.Lists("*") && !s.Lists(application)
}

// Naming returns the setting with its wildcard replaced by names.
func (s Standbys) Naming(names []string) Standbys {
	var quoted []string
	for _, name := range names {
		quoted = append(quoted, identifier(name))
	}
	return Standbys(standbyName.ReplaceAllStringFunc(string(s), func(listed string) string {
		if Standbys(listed).Lists("*") {
			return strings.Join(quoted, ", ")
		}
		return listed
	}))
}

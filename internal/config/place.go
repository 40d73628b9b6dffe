package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A place is where a value was given, or would have been. Places form a tree
// like the settings, so that any later check can name its file and line.
type place struct {
	report   *report
	parent   *place
	name     string
	children map[string]*place

	source string     // a file, a variable or a flag
	line   int        // 0 outside a file
	node   *yaml.Node // nil if nothing was given
	// undecoded says that this value, or a part of it, has been refused already.
	undecoded bool
}

func (p *place) at(name string) *place {
	if p.children[name] == nil {
		if p.children == nil {
			p.children = map[string]*place{}
		}
		p.children[name] = &place{report: p.report, parent: p, name: name, source: p.source, line: p.line}
	}
	return p.children[name]
}

func (p *place) item(i int) *place { return p.at("[" + strconv.Itoa(i) + "]") }

func (p *place) given() bool { return p.node != nil }

func (p *place) path() string {
	if p.parent == nil {
		return ""
	}
	above := p.parent.path()
	if above != "" && !strings.HasPrefix(p.name, "[") {
		above += "."
	}
	return above + hideSecrets(p.name)
}

// refuse reports a value that could not be decoded.
func (p *place) refuse(err error) {
	p.report.add(p, err)
	for ; p != nil; p = p.parent {
		p.undecoded = true
	}
}

// fail reports a value that is invalid. It reports nothing if the value could not be
// decoded, since that mistake has been reported and may be the only one.
func (p *place) fail(err error) {
	if !p.undecoded {
		p.report.add(p, err)
	}
}

const maxReported = 200

// A report collects the mistakes of one [Load].
type report struct {
	mistakes []mistake
	more     int
}

type mistake struct {
	line int
	err  error
}

func (r *report) add(p *place, err error) {
	if len(r.mistakes) == maxReported {
		r.more++
		return
	}
	where := p.source
	if p.line > 0 {
		where += ":" + strconv.Itoa(p.line)
	}
	if path := p.path(); path != "" {
		err = fmt.Errorf("%s: %w", path, err)
	}
	if where != "" {
		err = fmt.Errorf("%s: %w", where, err)
	}
	r.mistakes = append(r.mistakes, mistake{p.line, err})
}

func (r *report) err() error {
	slices.SortStableFunc(r.mistakes, func(a, b mistake) int { return cmp.Compare(a.line, b.line) })
	var all []error
	for _, m := range r.mistakes {
		all = append(all, m.err)
	}
	if r.more > 0 {
		all = append(all, fmt.Errorf("and %d more", r.more))
	}
	return errors.Join(all...)
}

// secretPattern finds where a password could begin in text that was put in the
// wrong place: inside a URL, a connection string or a "key:value".
var secretPattern = regexp.MustCompile(`(?is)([:=]|(?:password|token)\s).+`)

func hideSecrets(text string) string {
	text = secretPattern.ReplaceAllString(text, "$1…")
	if len(text) > 140 {
		return strings.ToValidUTF8(text[:140], "") + "…"
	}
	return text
}

// show quotes the user's text for an error.
func show(text string) string { return strconv.Quote(hideSecrets(text)) }

package payload

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// template is text with parts of the topic and the payload in it. It is nil if unset.
type template []part

// part is literal text, a field, or a piece of the topic.
type part struct {
	text, path string
	level      int
	// rest takes in the levels after level too.
	rest bool
}

var placeholder = lazyPattern(`\{[^{}]*\}|[^{}]+|[{}]`)

func parseTemplate(text string, topic filter) (template, error) {
	var parsed template
	for _, piece := range placeholder().FindAllString(text, -1) {
		name := strings.TrimSuffix(strings.Trim(piece, "{}"), "...")
		level := slices.Index(topic.names, name)
		path, inPayload := strings.CutPrefix(name, "payload.")
		switch {
		case name == piece, piece[0] != '{' && piece[0] != '}':
			parsed = append(parsed, part{text: piece})
		case name == "":
			return nil, fmt.Errorf("%q has a brace without a name or a partner", text)
		case name == "topic":
			parsed = append(parsed, part{rest: true})
		case inPayload && path != "":
			parsed = append(parsed, part{path: path})
		case level >= 0:
			parsed = append(parsed, part{level: level, rest: topic.levels[level] == "#"})
		default:
			return nil, fmt.Errorf("the topic has no level named %s; name one so, or write {payload.%s} for a field", piece, name)
		}
	}
	return parsed, nil
}

// bind gives the template with the levels of one topic filled in, each passed through escape and
// joined by separator.
func (t template) bind(levels []string, escape func(string) string, separator string) template {
	var bound template
	for _, p := range t {
		if p.text == "" && p.path == "" {
			taken := levels[min(p.level, len(levels)):]
			if !p.rest {
				taken = taken[:1]
			}
			escaped := make([]string, len(taken))
			for i, level := range taken {
				escaped[i] = escape(level)
			}
			p = part{text: strings.Join(escaped, separator)}
		}
		if last := len(bound) - 1; last >= 0 && bound[last].path == "" && p.path == "" {
			bound[last].text += p.text
		} else {
			bound = append(bound, p)
		}
	}
	return bound
}

func verbatim(text string) string { return text }

// fixed returns the text of a template that is nothing else.
func (t template) fixed() (text string, ok bool) {
	if len(t) != 1 || t[0].text == "" {
		return "", false
	}
	return t[0].text, true
}

func (t template) readsPayload() bool {
	return slices.ContainsFunc(t, func(p part) bool { return p.path != "" })
}

func (t template) reads(path string) bool {
	return slices.ContainsFunc(t, func(p part) bool { return p.path == path })
}

// expand appends a bound template with the fields of v filled in, each passed through escape if
// that is set. If a field is absent it returns its path.
func (t template) expand(out []byte, doc *tape.Doc, v tape.Value, escape func(string) string) (text []byte, absent string) {
	for _, p := range t {
		if p.path == "" {
			out = append(out, p.text...)
			continue
		}
		switch found := doc.Find(v, p.path); {
		case doc.Kind(found) == tape.Null || !doc.IsScalar(found):
			return out, p.path
		case escape != nil:
			out = append(out, escape(string(doc.Text(found)))...)
		default:
			out = append(out, doc.Text(found)...)
		}
	}
	return out, ""
}

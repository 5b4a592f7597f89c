// Package custom speaks a line protocol that the user describes with patterns.
package custom

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// Config describes a scale's lines. Each pattern is a regular expression.
type Config struct {
	// Pattern must match the whole of a weight line, padding aside. Its named groups say what is what.
	Pattern string `yaml:"pattern"`
	// Decimals places the point in numbers that are sent without one.
	Decimals int32 `yaml:"decimals"`
	// Terminator holds the bytes that each end a line. Empty means CR or LF.
	Terminator wire.Escaped `yaml:"terminator"`

	// These may match any part of a line, and are tried before Pattern.
	Overload  string `yaml:"overload"`
	Underload string `yaml:"underload"`
	Fault     string `yaml:"fault"`
	Done      string `yaml:"done"`
	Refused   string `yaml:"refused"`
}

var groupNames = []string{"weight", "sign", "unit", "tare", "stable", "moving", "net", "gross"}

const maxDecimals = 9

type marker struct {
	pattern *regexp.Regexp
	kind    wire.Kind
}

type reader struct {
	line     *regexp.Regexp
	markers  []marker
	decimals int32
}

// Protocol reads nothing until a Config is applied to it.
var Protocol = wire.Protocol{Name: "custom", ExchangeSize: 8, Headless: true}

// Apply makes the protocol read the lines that the config describes.
func (c *Config) Apply(protocol *wire.Protocol) error {
	if c.Decimals < 0 || c.Decimals > maxDecimals {
		return fmt.Errorf("decimals: must be from 0 to %d", maxDecimals)
	}
	if strings.ContainsFunc(string(c.Terminator), func(char rune) bool { return char > unicode.MaxASCII }) {
		return errors.New("terminator: must be 7-bit bytes")
	}
	protocol.Framing = wire.Framing{End: cmp.Or(string(c.Terminator), "\r\n")}
	line, err := compileLine(&protocol.Framing, c.Pattern)
	if err != nil {
		return fmt.Errorf("pattern: %w", err)
	}
	r := &reader{line: line, decimals: c.Decimals}
	for _, each := range []struct {
		key, pattern string
		kind         wire.Kind
	}{
		{"overload", c.Overload, wire.Overload}, {"underload", c.Underload, wire.Underload},
		{"fault", c.Fault, wire.Fault}, {"refused", c.Refused, wire.Refused}, {"done", c.Done, wire.Ack},
	} {
		if each.pattern == "" {
			continue
		}
		pattern, err := protocol.Framing.Pattern(each.pattern)
		if err != nil {
			return fmt.Errorf("%s: %w", each.key, err)
		}
		r.markers = append(r.markers, marker{pattern, each.kind})
	}
	protocol.Parse = r.parse
	return nil
}

func compileLine(framing *wire.Framing, pattern string) (*regexp.Regexp, error) {
	bare, err := framing.Pattern(pattern)
	if err != nil {
		return nil, err
	}
	for _, name := range bare.SubexpNames() {
		if name != "" && !slices.Contains(groupNames, name) {
			return nil, fmt.Errorf("has the unknown group %q; the groups are %s", name, strings.Join(groupNames, ", "))
		}
	}
	if bare.SubexpIndex("weight") < 0 {
		return nil, errors.New(`needs a group named weight, as in (?P<weight>[-+ 0-9.]+)`)
	}
	return regexp.Compile(`^\s*?(?:` + bare.String() + `)\s*$`)
}

func (r *reader) parse(line []byte) wire.Frame {
	for _, each := range r.markers {
		if each.pattern.Match(line) {
			return wire.Frame{Kind: each.kind, Text: strings.Trim(fmt.Sprintf("%q", line), `"`)}
		}
	}
	groups := r.line.FindSubmatch(line)
	if groups == nil {
		return wire.Frame{}
	}
	group := func(name string) []byte {
		if index := r.line.SubexpIndex(name); index >= 0 {
			return wire.Trim(groups[index])
		}
		return nil
	}
	frame := r.number(group("weight"), group("unit"))
	if frame.Kind != wire.Weight {
		return frame
	}
	if string(group("sign")) == "-" {
		frame.Value = frame.Value.Abs().Neg()
	}
	if tare := r.number(group("tare"), nil); tare.Kind == wire.Weight {
		frame.Tare, frame.HasTare = tare.Value, true
	}
	// flag reads a pair of opposite groups, of which the pattern may have either, both or none.
	flag := func(yes, no string) (value, known bool) {
		hasYes, hasNo := r.line.SubexpIndex(yes) >= 0, r.line.SubexpIndex(no) >= 0
		return len(group(no)) == 0 && (!hasYes || len(group(yes)) > 0), hasYes || hasNo
	}
	if stable, known := flag("stable", "moving"); known {
		frame.Stability = wire.StableIf(stable)
	}
	if net, known := flag("net", "gross"); known {
		frame.Mode = wire.NetIf(net)
	}
	return frame
}

func (r *reader) number(text, unit []byte) wire.Frame {
	frame := wire.Weighed(text, unit)
	if frame.Value.Exp == 0 {
		frame.Value.Exp = -r.decimals
	}
	return frame
}

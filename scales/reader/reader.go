// Package reader reads barcode scanners and RFID readers that send each code as a line of text.
package reader

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weighbridge-io/weighbridge/scales/wire"
)

// Config describes a reader's lines. The zero value takes each whole line as a code.
type Config struct {
	// Label names the code in samples; "code" if empty.
	Label string `yaml:"label"`
	// Pattern, if set, must match in a line. The code is its group "code", or else all that it matched.
	Pattern string `yaml:"pattern"`
	// Ignore matches the lines that are no code. If empty, those are the usual words for a failed read.
	Ignore string `yaml:"ignore"`
	// Terminator holds the bytes that each end a code. Empty means CR, LF or ETX.
	Terminator wire.Escaped `yaml:"terminator"`
	// Unterminated makes a pause end a code too.
	Unterminated bool `yaml:"unterminated"`
}

const (
	failedRead = `(?i)^(no[ _-]?(read|tag)|nr|error|\?+)$`
	// separators are EOT, GS and RS, which stand between the fields of GS1 and ISO 15434 codes.
	separators = "\x04\x1d\x1e"
	maxLabel   = 64
)

// Protocol reads nothing until a Config is applied to it.
var Protocol = wire.Protocol{Name: "reader", Headless: true, Quiet: true}

// LabelName is the name under which samples hold the code.
func (c *Config) LabelName() string { return cmp.Or(c.Label, "code") }

// Apply makes the protocol read the lines that the config describes.
func (c *Config) Apply(protocol *wire.Protocol) error {
	if len(c.Label) > maxLabel || strings.ContainsFunc(c.Label, unicode.IsControl) {
		return errors.New("label: must be a short name, such as truck")
	}
	protocol.Framing = wire.Framing{End: cmp.Or(string(c.Terminator), "\r\n\x03"), EightBit: true, Unterminated: c.Unterminated}
	pattern, err := protocol.Framing.Pattern(cmp.Or(c.Pattern, "(?s).+"))
	if err != nil {
		return fmt.Errorf("pattern: %w", err)
	}
	for _, name := range pattern.SubexpNames() {
		if name != "" && name != "code" {
			return fmt.Errorf("pattern: has the unknown group %q; the only one is code", name)
		}
	}
	ignore, err := protocol.Framing.Pattern(cmp.Or(c.Ignore, failedRead))
	if err != nil {
		return fmt.Errorf("ignore: %w", err)
	}
	protocol.Parse = lines{pattern, ignore}.parse
	return nil
}

type lines struct{ pattern, ignore *regexp.Regexp }

func (l lines) parse(line []byte) wire.Frame {
	line = bytes.TrimSpace(line)
	if len(line) == 0 || l.ignore.Match(line) {
		return wire.Frame{Kind: wire.Ack, Text: "no code"}
	}
	groups := l.pattern.FindSubmatch(line)
	if groups == nil {
		return wire.Frame{}
	}
	code := bytes.TrimSpace(groups[max(0, l.pattern.SubexpIndex("code"))])
	if len(code) == 0 || !utf8.Valid(code) || bytes.ContainsFunc(code, isDamage) {
		return wire.Frame{}
	}
	return wire.Frame{Kind: wire.Read, Text: string(code)}
}

func isDamage(char rune) bool {
	return unicode.IsControl(char) && !strings.ContainsRune(separators, char)
}

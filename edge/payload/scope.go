package payload

import (
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/input"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// scope is the message being read, as every step of reading sees it.
type scope struct {
	*match
	// rules are the route's, for the kind of payload that this is.
	*rules
	doc   format.Parsed
	now   message.Time
	texts interner
	// expanded is the text of the template that was filled in last.
	expanded []byte
}

// expand fills the fields of v into a template of the route's. If one is absent it returns its path.
func (s *scope) expand(t template, v tape.Value) (absent string) {
	s.expanded, absent = t.expand(s.expanded[:0], &s.doc.Doc, v, nil)
	return absent
}

// deviceIn is the device that the route finds in v, or "" if v lacks the fields for it.
func (s *scope) deviceIn(v tape.Value) (string, error) {
	if s.fixedDevice != "" || s.expand(s.device, v) != "" {
		return s.fixedDevice, nil
	}
	device := s.texts.text(s.expanded)
	if err := input.CheckDevice(device); err != nil {
		return "", err
	}
	return device, nil
}

func (s *scope) noDevice() error { return absentField("device", s.expand(s.device, tape.Root)) }

func absentField(setting, path string) error {
	return fmt.Errorf("the field %q, which the route's `%s:` needs, is absent or is no text or number", path, setting)
}

// interner gives the same string for the same bytes, so that a repeated text is not allocated again.
type interner map[string]string

func (known interner) text(raw []byte) string {
	if len(raw) == 0 || len(raw) > maxCachedTextBytes {
		return string(raw)
	}
	text, ok := known[string(raw)]
	if !ok {
		if len(known) >= maxCachedTexts {
			clear(known)
		}
		text = string(raw)
		known[text] = text
	}
	return text
}

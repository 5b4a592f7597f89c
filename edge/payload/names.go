package payload

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// A field may hold a reading, or name something: the id of a truck, or the tag in a list.

// maxQuotedLabels is how many quoted whole numbers of a sample are kept as labels beside their channels.
const maxQuotedLabels = 32

// mayBeID reports whether the quoted text v could be an id as well as a number: it is all digits,
// or digits around an E, in a field about which the route says nothing.
func (s *sampler) mayBeID(field *rule, v tape.Value) bool {
	if field.own == nil || field.isLabel || field.outputs != nil || field.isWeight || s.Columns != nil {
		return false
	}
	text := s.doc.Text(v)
	if !startsLikeNumber(text) {
		return false
	}
	rest := trimDigits(text)
	isHex := len(rest) > 1 && len(rest) < len(text) && (rest[0] == 'E' || rest[0] == 'e') && len(trimDigits(rest[1:])) == 0
	return len(rest) == 0 || isHex
}

// emitID adds a field that mayBeID. It is a label alone if it is hex, or if it has a leading zero
// and comes from a scale that does not quote its weight. Otherwise it is a channel too.
func (s *sampler) emitID(field *rule, v tape.Value) error {
	text := s.doc.Text(v)
	isPadded := len(text) > 1 && text[0] == '0'
	if bytes.ContainsAny(text, "Ee") || (isPadded && s.fields.hasPlainWeight) {
		return s.out.emitLabel(field.own, v)
	}
	if len(s.quoted) < maxQuotedLabels {
		s.quoted = append(s.quoted, leaf{field, v})
	}
	return s.out.emit(field, v, false)
}

// addQuotedNumbers adds labels for the quoted whole numbers, as far as the other labels leave room.
func (s *sampler) addQuotedNumbers() {
	for _, field := range s.quoted {
		at := field.own.channel
		isReading := at.serial == s.out.serial && !s.out.channels[at.index].Missing
		if isReading && len(s.out.labels)-s.out.firstLabel < MaxLabels-1 {
			s.out.setLabel(field.own, s.texts.text(s.doc.Text(field.value)))
		}
	}
}

// checkTagList refuses a list of names and values, which without `channel:` would all go into one
// channel. An id counts as a name only where it differs, as it may be the device's.
func (s *sampler) checkTagList(array tape.Value) error {
	first := s.doc.First(array)
	value := s.doc.Member(first, "value", "val", "v")
	if value == tape.None {
		return nil
	}
	name := s.doc.Member(first, "name", "tag", "tagname", "key", "variable", "metric")
	if id := s.doc.Member(first, "id"); name == tape.None && id != tape.None {
		for _, item := range s.doc.Children(array) {
			if other := s.doc.Member(item, "id"); other != tape.None && !bytes.Equal(s.doc.Text(other), s.doc.Text(id)) {
				name = id
				break
			}
		}
	}
	key := string(s.doc.Key(name))
	isExplained := slices.Contains(s.paths, key) || slices.Contains(s.Ignore, key) || s.device.reads(key)
	if name == tape.None || isExplained {
		return nil
	}
	return fmt.Errorf("this is a list of names and values: give the topic a route with `channel: \"{payload.%s}\"` and `value: %s`, "+
		"or list %[1]q in `labels:` if all belong in one channel", key, s.doc.Key(value))
}

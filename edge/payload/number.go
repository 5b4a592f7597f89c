package payload

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// reading is what a field's text amounts to.
type reading struct {
	value message.Decimal
	// missing and isText exclude each other. With either, value means nothing.
	missing, isText bool
}

var (
	numbersInARow    = lazyPattern(`^[-+]?\d[\d.,]*(\s*[;,\t|]\s*[-+]?\d[\d.,]*)+;?$`)
	withDecimalComma = lazyPattern(`^[-+]?(\d+|[1-9]\d{0,2}([.' \x{a0}\x{202f}]\d{3})+)(,\d+)?([eE][-+]?\d+)?$`)
	withGroupCommas  = lazyPattern(`^[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$`)
	withGroupPoints  = lazyPattern(`^[-+]?[1-9]\d{0,2}(\.\d{3})+$`)
	withGroupSpaces  = lazyPattern(`^[-+]?[1-9]\d{0,2}([' \x{a0}\x{202f}]\d{3})+(\.\d+)?$`)

	dropSpaces    = []string{" ", "", "'", "", "\u00a0", "", "\u202f", ""}
	commaToPoint  = strings.NewReplacer(append(dropSpaces, ".", "", ",", ".")...)
	dropGroupings = strings.NewReplacer(append(dropSpaces, ",", "")...)
)

// maxNumberBytes is the longest text that is tried as a number with separators.
const maxNumberBytes = 64

// startsLikeNumber spares ordinary text the patterns above.
func startsLikeNumber(text []byte) bool {
	return len(text) > 0 && len(text) <= maxNumberBytes && strings.IndexByte("0123456789+-.", text[0]) >= 0
}

// trimDigits gives what follows the digits that text starts with.
func trimDigits(text []byte) []byte {
	for len(text) > 0 && text[0]-'0' <= 9 {
		text = text[1:]
	}
	return text
}

// parseNumber reads a number whose separators are beyond doubt.
func parseNumber(text []byte) reading {
	value, err := message.ParseDecimal(text)
	if err == nil {
		return reading{value: value}
	}
	missing := errors.Is(err, message.ErrOutOfRange) || tape.IsNonFinite(text) || bytes.EqualFold(text, []byte("null"))
	return reading{missing: missing, isText: !missing}
}

// readNumber reads text that is not a strict JSON number. It fails on one that could be read in two ways.
func (o *Options) readNumber(text []byte) (reading, error) {
	if digits, negative := bytes.CutPrefix(text, []byte("\u2212")); negative {
		text = append([]byte("-"), digits...)
	}
	comma := isTrue(o.DecimalComma)
	if comma && withGroupPoints().Match(text) {
		switch {
		case isTrue(o.ThousandsPoint), bytes.Count(text, []byte(".")) > 1:
			return parseNumber([]byte(commaToPoint.Replace(string(text)))), nil
		case o.ThousandsPoint == nil:
			return reading{}, fmt.Errorf("the point in %q may group thousands: set thousands_point to true if it does, or to false", text)
		}
	}
	plain := parseNumber(text)
	if !plain.isText || !startsLikeNumber(text) || text[len(text)-1]-'0' > 9 {
		return plain, nil
	}
	hasComma := bytes.IndexByte(text, ',') >= 0
	switch {
	case !hasComma && withGroupSpaces().Match(text), hasComma && !comma && o.DecimalComma != nil && withGroupCommas().Match(text):
		return parseNumber([]byte(dropGroupings.Replace(string(text)))), nil
	case !hasComma, !withDecimalComma().Match(text) && !withGroupCommas().Match(text):
		return plain, nil
	case comma && withDecimalComma().Match(text):
		return parseNumber([]byte(commaToPoint.Replace(string(text)))), nil
	case o.DecimalComma != nil:
		return reading{}, fmt.Errorf("%q is no number with decimal_comma: %t; change that for this topic, or list the field in labels", text, comma)
	}
	return reading{}, fmt.Errorf("the comma in %q is not guessed at: set decimal_comma to true if it starts the fraction, or to false if it groups thousands", text)
}

// withUnit is a number, then a word after a space or a symbol or unit of mass without one.
var withUnit = lazyPattern(`^([-+]? *[\d.,' ]*\d(?:[eE][-+]?\d+)?)` +
	`(?:[\s\x{a0}]+([\pL%°‰][\pL%°/²³·23]{0,9})|([%‰]|°[CF]?|(?i:[mk]?g|t|lbs?|oz)))$`)

// cutUnit splits text such as "21.5 °C".
func cutUnit(text []byte) (number, unit []byte, ok bool) {
	if !startsLikeNumber(text) {
		return nil, nil, false
	}
	parts := withUnit().FindSubmatch(text)
	if parts == nil {
		return nil, nil, false
	}
	number, unit = parts[1], slices.Concat(parts[2], parts[3])
	if sign := number[0]; sign == '+' || sign == '-' {
		number = append([]byte{sign}, bytes.TrimSpace(number[1:])...)
	}
	return number, unit, len(unit) <= MaxUnitBytes
}

// sentinels are values listed in the config, which match as numbers or in any letter case.
type sentinels struct {
	numbers []message.Decimal
	words   []string
}

func newSentinels(listed []string) sentinels {
	s := sentinels{words: listed}
	for _, word := range listed {
		if number, err := message.ParseDecimal(word); err == nil {
			s.numbers = append(s.numbers, number)
		}
	}
	return s
}

// apply makes a listed number missing.
func (s *sentinels) apply(number reading) reading {
	for _, listed := range s.numbers {
		number.missing = number.missing || (!number.isText && listed.Cmp(number.value) == 0)
	}
	return number
}

func (s *sentinels) hasWord(text []byte) bool { return isAnyOf(text, s.words...) }

func isAnyOf(text []byte, words ...string) bool {
	for _, word := range words {
		if len(word) == len(text) && (word == string(text) || bytes.EqualFold(text, []byte(word))) {
			return true
		}
	}
	return false
}

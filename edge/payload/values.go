package payload

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// stateLabel holds a bare ON or OFF.
const stateLabel = "state"

// emitter turns single fields into the channels and labels of a batch.
type emitter struct {
	*scope
	batch
}

// emit adds what a rule makes of one value to the sample. A bare value may have a unit after it.
func (e *emitter) emit(rule *rule, v tape.Value, bare bool) (err error) {
	if v == tape.None {
		for _, out := range rule.expected {
			e.setChannel(out.slot, reading{missing: true}, out.Unit)
		}
		return nil
	}
	for _, out := range rule.outputs {
		if out.role == roleData && err == nil {
			err = e.emitPicked(out, v)
		}
	}
	switch {
	case err != nil || rule.own == nil:
	case rule.isLabel:
		return e.emitLabel(rule.own, v)
	case bare:
		return e.emitFound(rule.own, v, true)
	default:
		err = e.emitFound(rule.own, v, false)
	}
	if err != nil {
		return fmt.Errorf("field %q: %w", rule.path, err)
	}
	return nil
}

// emitFound adds a field that is not picked: a channel if it is a number, else a label. Text in a
// row is refused, as it is the only sign that the columns have moved.
func (e *emitter) emitFound(s *slot, v tape.Value, bare bool) error {
	kind, text := e.doc.Kind(v), e.doc.Text(v)
	if kind == tape.Text && !s.mustBeNumber {
		return e.emitLabel(s, v)
	}
	number, unit, err := e.number(v, &e.missing, bare)
	switch {
	case err != nil:
		return err
	case !number.isText:
		e.setChannel(s, number, e.unitOr(unit, v))
		return nil
	case bare && numbersInARow().Match(text):
		return fmt.Errorf("%.40q is several values: give the topic a route whose `columns:` names them", text)
	case !s.mustBeNumber && kind != tape.Loose && (e.Columns == nil || kind == tape.Bool):
		return e.emitLabel(s, v)
	case bare && isAnyOf(text, "on", "off", "true", "false"):
		return e.emitLabel(e.slotFor(stateLabel), v)
	}
	return fmt.Errorf("%.40q is not a number: list it in `missing:` if it means no reading, or the field in `labels:` if it is text", text)
}

func (e *emitter) emitLabel(s *slot, v tape.Value) error {
	text, err := e.labelText(s, v)
	if err == nil && e.doc.Kind(v) != tape.Null {
		e.setLabel(s, text)
	}
	return err
}

// emitPicked adds one of the route's fields.
func (e *emitter) emitPicked(out output, v tape.Value) (err error) {
	var number reading
	var unit string
	switch {
	case out.Bits.width > 0:
		number, err = out.readBits(&e.doc.Doc, v)
	case out.Label:
		return e.emitLabel(out.slot, v)
	default:
		number, unit, err = e.number(v, &out.missing, true)
	}
	computed := out.Scale != nil || out.Offset != nil
	switch {
	case err != nil:
		return err
	case number.isText && (computed || out.Unit != "" || out.slot.mustBeNumber):
		return fmt.Errorf("%.40q is not a number: list it in `missing:` if it means no reading", e.doc.Text(v))
	case number.isText:
		return e.emitLabel(out.slot, v)
	case out.Label && !number.missing:
		e.setLabel(out.slot, number.value.String())
	case out.Label:
	case unit != "" && out.Unit != "" && !computed && !isAnyOf([]byte(unit), out.Unit):
		return fmt.Errorf("the device says %s, and the route's `unit:` says %s", unit, out.Unit)
	default:
		e.setChannel(out.slot, out.convert(number), e.unitOr(cmp.Or(out.Unit, unit), v))
	}
	return nil
}

// unitOr is unit, or failing that the one that the format gave v.
func (s *scope) unitOr(unit string, v tape.Value) string {
	if unit != "" || !s.doc.Grouped {
		return unit
	}
	return s.texts.text(s.doc.Unit(v))
}

func (s *scope) labelText(label *slot, v tape.Value) (string, error) {
	text := s.doc.Text(v)
	if len(text) > MaxLabelBytes {
		return "", fmt.Errorf("the text of %q is over the limit of %d bytes: list it in `ignore:`", label.name, MaxLabelBytes)
	}
	return s.texts.text(text), nil
}

// number reads v as a number if it is one.
func (s *scope) number(v tape.Value, missing *sentinels, mayHaveUnit bool) (number reading, unit string, err error) {
	text := s.doc.Text(v)
	switch s.doc.Kind(v) {
	case tape.Null:
		number.missing = true
	case tape.Number:
		number = parseNumber(text)
	case tape.String, tape.Text, tape.Loose:
		text = bytes.TrimSpace(text)
		if missing.hasWord(text) || (len(text) == 0 && s.Columns != nil) {
			return reading{missing: true}, "", nil
		}
		number, err = s.readNumber(text)
		if number.isText && mayHaveUnit {
			if digits, symbol, ok := cutUnit(text); ok {
				unit = s.texts.text(symbol)
				number, err = s.readNumber(digits)
			}
		}
	default:
		number.isText = true
	}
	return missing.apply(number), unit, err
}

func (s *scope) stability(flag tape.Value, picked *pick) (message.Stability, error) {
	var stable bool
	switch text := s.shortText(flag); {
	case len(text) == 0:
		return message.StabilityUnknown, nil
	case picked != nil && picked.Bits.width > 0:
		raw, err := picked.cut(&s.doc.Doc, flag)
		if err != nil {
			return 0, fmt.Errorf("stable: %w", err)
		}
		stable = raw != 0
	case isAnyOf(text, "true", "1", "1.0", "yes", "y", "on", "stable", "st", "s"):
		stable = true
	case !isAnyOf(text, "false", "0", "0.0", "no", "n", "off", "unstable", "us", "motion", "moving", "d"):
		return 0, fmt.Errorf("stable is %.40q, which is neither true nor false: list it in `labels:` if it means something else", text)
	}
	if stable != (picked != nil && picked.Invert) {
		return message.Stable, nil
	}
	return message.Moving, nil
}

// shortText is a field's text without spaces around it. Many samples may share the field, so one
// that is too long to be of use is not searched for spaces.
func (s *scope) shortText(field tape.Value) []byte {
	text := s.doc.Text(field)
	if len(text) > MaxNameBytes || s.doc.Kind(field) < tape.String {
		return text
	}
	return bytes.TrimSpace(text)
}

package payload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/payload/format"
	"github.com/weighbridge-io/weighbridge/edge/payload/tape"
)

// sampler finds the samples in a message, and puts each together from its fields.
type sampler struct {
	*scope
	fields walker
	out    emitter
	// inherited has the labels of the objects around the sample.
	inherited []inheritedLabel
	// quoted has the sample's quoted whole numbers.
	quoted []leaf
	// sender is the device that the message as a whole names, or "".
	sender string
	seqs   []uint64
	// lastUnit saves a look-up, as most samples have the same.
	lastUnit string
}

type inheritedLabel struct {
	slot *slot
	text string
}

func newSampler(s *scope) sampler {
	return sampler{scope: s, fields: walker{scope: s}, out: emitter{scope: s}}
}

func (s *sampler) read(sender string, result *Result) (err error) {
	s.sender = sender
	s.out.reset()
	s.inherited = s.inherited[:0]
	if !s.doc.Grouped {
		err = s.unfold(tape.Root, s.Samples, context{})
	}
	for i := 0; i < len(s.doc.Groups) && err == nil; i++ {
		err = s.readSample(s.doc.Groups[i].Values, &context{}, &s.doc.Groups[i])
	}
	switch empty := len(s.out.samples) == 0; {
	case err != nil, empty && (s.AllowEmpty || s.format.NamesDevices):
		return err
	case empty && s.Samples == "" && s.Value == "" && !s.picksOnly:
		return errors.New("the message has no reading")
	case empty:
		return errors.New("the message has nothing at the paths in the route's `samples:`, `value:` or `fields:`; " +
			"mend those, or set allow_empty: true if such messages are normal")
	case len(s.out.samples) > 1 && s.channel != nil:
		s.out.mergeSimultaneous(s.rules)
	}
	return s.deliver(sender, result)
}

// unfold reads the samples at path below v.
func (s *sampler) unfold(v tape.Value, path string, around context) error {
	first := s.doc.First(v)
	isRow := s.Columns != nil && first != tape.None && s.doc.IsScalar(first)
	switch kind := s.doc.Kind(v); {
	case kind == tape.Array && !isRow:
		return s.unfoldArray(v, path, around)
	case path == "":
		return s.readSample(v, &around, nil)
	case kind != tape.Object:
		return nil
	}
	inherited := len(s.inherited)
	if err := s.inherit(v, path, &around); err != nil {
		return err
	}
	for _, member := range s.doc.Children(v) {
		if rest, ok := s.doc.CutKey(member, path); ok {
			if err := s.unfold(member, rest, around); err != nil {
				return err
			}
		}
	}
	s.inherited = s.inherited[:inherited]
	return nil
}

func (s *sampler) unfoldArray(array tape.Value, path string, around context) error {
	if err := s.fields.checkCommas(array); err != nil {
		return err
	}
	if path == "" && s.channel == nil {
		if err := s.checkTagList(array); err != nil {
			return err
		}
	}
	for i, item := range s.doc.Children(array) {
		if path == "" && s.doc.Kind(item) == tape.Array && s.Columns == nil {
			return errors.New("an array of arrays needs a route whose `columns:` names each position")
		}
		if err := s.unfold(item, path, around); err != nil {
			if i > 0 {
				err = fmt.Errorf("item %d: %w", i+1, err)
			}
			return err
		}
	}
	return nil
}

// inherit takes the context and the labels from an object that holds samples at path.
func (s *sampler) inherit(object tape.Value, path string, found *context) error {
	if err := s.fields.collectAround(object, path, found); err != nil {
		return err
	}
	for _, outer := range s.fields.leaves {
		if outer.isLabel && s.doc.Kind(outer.value) != tape.Null {
			text, err := s.labelText(outer.own, outer.value)
			if err != nil {
				return err
			}
			s.inherited = append(s.inherited, inheritedLabel{outer.own, text})
		}
	}
	if len(s.inherited) > MaxLabels {
		return errTooManyLabels
	}
	return nil
}

// readSample adds the sample v to the batch, unless it has nothing usable. group is nil unless the format made it.
func (s *sampler) readSample(v tape.Value, about *context, group *format.Group) error {
	outerSeq := about.fields[roleSeq]
	if err := s.fields.collectSample(v, about); err != nil {
		return err
	}
	s.out.begin()
	s.quoted = s.quoted[:0]
	unitOwner, err := s.emitLeaves(v)
	if err != nil || s.out.isEmpty() {
		return err
	}
	for _, label := range slices.Backward(s.inherited) {
		if label.slot.label.serial != s.out.serial {
			s.out.setLabel(label.slot, label.text)
		}
	}
	s.addQuotedNumbers()
	if group != nil {
		v = group.Source
	}
	s.out.origins = append(doubled(s.out.origins), origin{})
	from := &s.out.origins[len(s.out.origins)-1]
	from.seq = about.fields[roleSeq]
	if from.device, err = s.deviceOf(v); err != nil {
		return err
	}
	// The number of a message that may be about several devices is none of theirs.
	if s.sender == "" && from.seq == outerSeq {
		from.seq = tape.None
	}
	if unitOwner < 0 {
		unitOwner = s.out.usualUnitOwner(group == nil)
	}
	if nested := s.fields.nestedSamples; nested != "" && unitOwner < 0 && !s.KeepOthers {
		return fmt.Errorf("%q holds samples with times of their own: give the topic a route with `samples: %[1]s`, or list it in `ignore:`", nested)
	}
	if err := s.applyUnit(about.fields[roleUnit], unitOwner); err != nil {
		return err
	}
	sample, err := s.out.finish()
	if err != nil {
		return err
	}
	from.clock, err = s.describe(sample, about, group)
	return err
}

// deviceOf is the device that the sample v is from, or "" if neither it nor the message says.
func (s *sampler) deviceOf(v tape.Value) (string, error) {
	if v == tape.Root || s.fixedDevice != "" || s.format.NamesDevices {
		return s.sender, nil
	}
	device, err := s.deviceIn(v)
	if s.sender != "" && device != "" && device != s.sender {
		return "", fmt.Errorf("the message names the device %q, and a sample in it %.40q: give `device:` a path that only one of them has", s.sender, device)
	}
	return cmp.Or(device, s.sender), err
}

// emitLeaves turns fields into channels and labels. If the route names the channel, it returns its
// index in the batch, and otherwise -1.
func (s *sampler) emitLeaves(sample tape.Value) (named int, err error) {
	named, bare := -1, s.doc.IsScalar(sample)
	if s.channel != nil && len(s.fields.leaves) > 0 {
		if absent := s.expand(s.channel, sample); absent != "" {
			return named, absentField("channel", absent)
		}
	}
	for _, field := range s.fields.leaves {
		rule, before := field.rule, len(s.out.channels)
		if s.channel != nil {
			rule, err = s.fields.rename(field.rule, s.expanded)
		}
		switch {
		case err != nil || rule == nil:
		case s.doc.Kind(field.value) == tape.String && !field.isValue && s.mayBeID(rule, field.value):
			err = s.emitID(rule, field.value)
		default:
			err = s.out.emit(rule, field.value, bare)
		}
		if err != nil {
			return named, err
		}
		if s.channel != nil && field.isValue && len(s.out.channels) > before {
			named = before
		}
	}
	return named, nil
}

// applyUnit gives the sample's unit to its owner. Without one it is kept as a label.
func (s *sampler) applyUnit(field tape.Value, owner int) error {
	text := s.doc.Text(field)
	if len(text) > MaxUnitBytes {
		return fmt.Errorf("the unit %.40q is over the limit of %d bytes", text, MaxUnitBytes)
	}
	if string(text) != s.lastUnit {
		s.lastUnit = s.texts.text(bytes.TrimSpace(text))
	}
	switch {
	case owner < 0 && s.lastUnit != "":
		s.out.setLabel(s.slotFor("unit"), s.lastUnit)
	case owner < 0 || s.out.channels[owner].Unit != "":
	case s.lastUnit != "":
		s.out.channels[owner].Unit = s.lastUnit
	default:
		s.out.channels[owner].Unit = s.Unit
	}
	return nil
}

// describe gives a sample its stability, quality and time. clock is as in origin.
func (s *sampler) describe(sample *message.Sample, about *context, group *format.Group) (clock message.Time, err error) {
	if flag := about.fields[roleStable]; flag != tape.None {
		if sample.Stability, err = s.stability(flag, about.stable); err != nil {
			return 0, err
		}
	}
	if quality := about.fields[roleQuality]; quality != tape.None && !s.good.hasWord(s.doc.Text(quality)) {
		for i := range sample.Channels {
			sample.Channels[i].Value, sample.Channels[i].Missing = message.Decimal{}, true
		}
	}
	if group != nil {
		sample.OnChange = s.format.NamesDevices
		return s.groupTime(group, sample), nil
	}
	return s.readTime(about.fields[roleTime], sample)
}

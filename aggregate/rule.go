package aggregate

import (
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// ruleKinds lists every rule, in the order in which they get a sample or a weighing. A tag names
// the rule's section of the saved state: never reuse one.
var ruleKinds = []ruleKind{
	{tag: 1, create: create[meterRule], isWanted: func(s *Settings) bool { return len(s.Counters) > 0 }},
	{tag: 2, create: create[alarmRule], isWanted: func(s *Settings) bool { return len(s.Alarms) > 0 }},
	{tag: 3, create: create[watchRule], isWanted: func(s *Settings) bool { return len(s.States) > 0 }},
	{tag: 4, create: create[scaleRule], isWanted: func(*Settings) bool { return true }},
	{tag: 5, create: create[flowRule], isWanted: func(s *Settings) bool { return s.Weighing.Rule == RuleSilo }},
	{tag: 6, create: create[labelRule], isWanted: func(s *Settings) bool { return len(s.Weighing.LabelsFrom) > 0 }},
	{tag: 7, create: create[orderRule], isWanted: func(*Settings) bool { return false }}, // A command starts it.
	{tag: 8, create: create[readingRule], isWanted: func(s *Settings) bool { return isOn(s.Each) }},
	{tag: 9, create: create[silenceRule], isWanted: func(s *Settings) bool { return len(s.Alarms) > 0 }},
}

type ruleKind struct {
	tag    uint8
	create func() rule
	// isWanted reports whether a device with these settings needs the rule.
	isWanted func(*Settings) bool
}

func create[R any, P interface {
	*R
	rule
}]() rule {
	return P(new(R))
}

// rule finds events in a device's samples. Embed ruleDefaults, and write only what the rule needs.
type rule interface {
	// configure is called with each new settings, also after the state was read.
	configure(*Settings)
	add(*message.Sample, *call)
	// weighed sees, and may add to, what the weigher is about to report.
	weighed(*outcome, *call)
	// due is the moment from which tick has work, or never. It is asked after every sample.
	due(*call) time.Duration
	tick(*call)
	// flush reports what the rule still holds, since the device is about to be forgotten.
	flush(*call)
	problems(*call) []message.Problem
	// isBlank reports whether there is nothing to save. A rule that is blank and not wanted is dropped.
	isBlank() bool
	// code writes or reads the rule's state, with times relative to present. It must not allocate
	// in writing. Later versions may append fields, which older ones skip.
	code(c *compact.Codec, present message.Time)
}

type ruleDefaults struct{}

func (ruleDefaults) configure(*Settings)              {}
func (ruleDefaults) weighed(*outcome, *call)          {}
func (ruleDefaults) due(*call) time.Duration          { return never }
func (ruleDefaults) tick(*call)                       {}
func (ruleDefaults) flush(*call)                      {}
func (ruleDefaults) problems(*call) []message.Problem { return nil }

// ruleSet holds the rules that one device uses, in the order of ruleKinds.
type ruleSet []activeRule

type activeRule struct {
	rule
	// kind is an index of ruleKinds.
	kind int
}

func (r *ruleSet) configure(settings *Settings) {
	for kind := range ruleKinds {
		if ruleKinds[kind].isWanted(settings) {
			r.start(kind)
		}
	}
	for _, active := range *r {
		active.configure(settings)
	}
	*r = slices.DeleteFunc(*r, func(active activeRule) bool {
		return !ruleKinds[active.kind].isWanted(settings) && active.isBlank()
	})
}

// start gives the rule of that kind, and adds it first if need be.
func (r *ruleSet) start(kind int) rule {
	at, found := slices.BinarySearchFunc(*r, kind, func(active activeRule, kind int) int { return active.kind - kind })
	if !found {
		*r = slices.Insert(*r, at, activeRule{ruleKinds[kind].create(), kind})
	}
	return (*r)[at].rule
}

// ruleOf gives the device's rule of type R, or nil if it does not use one.
func ruleOf[R rule](d *Device) (found R) {
	for _, active := range d.rules {
		if found, is := active.rule.(R); is {
			return found
		}
	}
	return found
}

// startRule gives the device's rule of type R, and adds it first if need be.
func startRule[R rule](d *Device) R {
	kind := slices.IndexFunc(ruleKinds, func(kind ruleKind) bool {
		_, is := kind.create().(R)
		return is
	})
	d.rules.start(kind)
	return ruleOf[R](d)
}

// need returns what field points to, making it first if it is nil.
func need[T any](field **T) *T {
	if *field == nil {
		*field = new(T)
	}
	return *field
}

// carryOver gives one state for each setting: the old one that matches, or else a fresh one.
func carryOver[Setting, State any](
	settings []Setting, old []State, matches func(Setting, State) bool, fresh func(Setting) State,
) []State {
	var states []State
	for _, setting := range settings {
		if at := slices.IndexFunc(old, func(state State) bool { return matches(setting, state) }); at >= 0 {
			states = append(states, old[at])
		} else {
			states = append(states, fresh(setting))
		}
	}
	return states
}

package weighing

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Rule says which weight of a load is the answer. The empty rule is Highest.
type Rule string

// The weighing rules.
const (
	Highest  Rule = "highest"  // the highest rest, when the load ends
	First    Rule = "first"    // the first rest, at once
	Last     Rule = "last"     // the last rest, when the load ends
	Average  Rule = "average"  // the level about which a restless load moves
	Conveyor Rule = "conveyor" // the mean of an item's pass, without its ramps
	Silo     Rule = "silo"     // each change between two rests
	Each     Rule = "each"     // every sample, or only printed ones once there has been one
	Print    Rule = "print"    // only printed samples
	None     Rule = "none"
)

// UnmarshalText reads a rule's name in any letter case.
func (r *Rule) UnmarshalText(text []byte) error {
	*r = Rule(strings.ToLower(string(text)))
	if *r == "default" {
		*r = Highest
	}
	if !slices.Contains([]Rule{Highest, First, Last, Average, Conveyor, Silo, Each, Print, None}, *r) {
		return fmt.Errorf("%.40q must be highest, first, last, average, conveyor, silo, each, print or none", text)
	}
	return nil
}

// Settings says how loads are found. Weights are in the unit that the scale shows, and a zero
// field is worked out from the readings.
type Settings struct {
	Rule                Rule
	Step, MinLoad, Band message.Decimal
	Settle              time.Duration
	IgnoreFlag          bool
}

// SettleTime is the shortest rest: Settle, or the rule's default.
func (s *Settings) SettleTime() time.Duration {
	switch {
	case s.Settle > 0:
		return s.Settle
	case s.Rule == Conveyor:
		return 50 * time.Millisecond
	}
	return defaultSettle
}

// findsLoads reports whether the rule follows loads as they come and go.
func (s *Settings) findsLoads() bool {
	return s.Rule != Silo && s.Rule != Each && s.Rule != Print && s.Rule != None
}

// isDynamic reports whether the answer comes from all of a load's readings, and not from a rest.
func (s *Settings) isDynamic() bool { return s.Rule == Average || s.Rule == Conveyor }

const (
	defaultSettle = 300 * time.Millisecond
	// transient is the longest that a knock, a push or the ringing of an emptied platform lasts.
	transient = time.Second

	// These are in divisions. A division is the display step or the noise, whichever is larger.
	restDivisions = 2
	loadDivisions = 10

	// These are shares of a load's height above zero.
	slightShare = 0.01
	nearShare   = 0.05
	apartShare  = 0.25

	// margin makes comparisons of floats fall on the right side when the decimals are equal.
	margin = 1 + 1e-6
)

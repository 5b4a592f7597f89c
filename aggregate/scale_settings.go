package aggregate

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Rule says which weight of a load is the answer.
type Rule = weighing.Rule

// The weighing rules. Package weighing describes them.
const (
	RuleHighest  = weighing.Highest
	RuleFirst    = weighing.First
	RuleLast     = weighing.Last
	RuleAverage  = weighing.Average
	RuleConveyor = weighing.Conveyor
	RuleSilo     = weighing.Silo
	RuleEach     = weighing.Each
	RulePrint    = weighing.Print
	RuleNone     = weighing.None
)

// The values of a weighing's check.
const (
	checkUnder = "under"
	checkIn    = "in"
	checkOver  = "over"
)

// Weighing says how loads are found. A weight without a unit is in the one that the scale shows,
// and one that is zero is worked out from the readings.
type Weighing struct {
	Rule Rule `yaml:"rule"`
	// Step is the display step.
	Step message.Quantity `yaml:"step"`
	// MinLoad is the weight above which a load begins.
	MinLoad message.Quantity `yaml:"min_load"`
	// Band is how far a stable weight may stray from its mean.
	Band   message.Quantity `yaml:"band"`
	Settle time.Duration    `yaml:"settle"`
	// IgnoreFlag works out stability from the readings, whatever the scale says.
	IgnoreFlag *bool         `yaml:"ignore_flag"`
	Limits     Limits        `yaml:"limits"`
	LabelsFrom []LabelSource `yaml:"labels_from"`
}

// Validate checks the weighing settings.
func (w *Weighing) Validate() error {
	switch {
	case w.Step.Value.Sign() < 0:
		return errors.New("step: must be above 0")
	case w.MinLoad.Value.Sign() < 0:
		return errors.New("min_load: must be above 0")
	case w.Band.Value.Sign() < 0:
		return errors.New("band: must be above 0")
	case w.Settle < 0 || w.Settle > time.Hour:
		return errors.New("settle: must be from 1ms to 1h")
	}
	if id, found := repeated(w.LabelsFrom, func(source LabelSource) string { return source.Device }); found {
		return fmt.Errorf("labels_from: %q is listed twice", id)
	}
	return nil
}

func (w Weighing) over(base Weighing) Weighing {
	return Weighing{
		Rule:       cmp.Or(w.Rule, base.Rule),
		Step:       cmp.Or(w.Step, base.Step),
		MinLoad:    cmp.Or(w.MinLoad, base.MinLoad),
		Band:       cmp.Or(w.Band, base.Band),
		Settle:     cmp.Or(w.Settle, base.Settle),
		IgnoreFlag: cmp.Or(w.IgnoreFlag, base.IgnoreFlag),
		Limits:     cmp.Or(w.Limits, base.Limits),
		LabelsFrom: listOver(w.LabelsFrom, base.LabelsFrom),
	}
}

// In gives the weigher's settings for a scale that shows unit. A weight that cannot be converted
// to it is left to be worked out.
func (w *Weighing) In(unit string) weighing.Settings {
	settings := weighing.Settings{Rule: w.Rule, Settle: w.Settle, IgnoreFlag: isOn(w.IgnoreFlag)}
	settings.Step, _ = w.Step.In(unit)
	settings.MinLoad, _ = w.MinLoad.In(unit)
	settings.Band, _ = w.Band.In(unit)
	return settings
}

// Limits sorts weighings into under, in and over. A weight equal to a limit is in.
type Limits struct {
	Under *message.Quantity `yaml:"under"`
	Over  *message.Quantity `yaml:"over"`
}

// Validate checks that some weight can be in.
func (l *Limits) Validate() error {
	if exceeds(l.Under, l.Over) {
		return fmt.Errorf("over: must be at least under (%s)", l.Under)
	}
	return nil
}

// limitsOf gives an order's limits, which must be set.
func limitsOf(terms *message.OrderTerms) (limits Limits) {
	if under := terms.Limits.Under; under != nil {
		limits.Under = &message.Quantity{Value: *under, Unit: terms.Unit}
	}
	if over := terms.Limits.Over; over != nil {
		limits.Over = &message.Quantity{Value: *over, Unit: terms.Unit}
	}
	return limits
}

// check is empty if there is no limit that can be converted to the weighing's unit.
func (l Limits) check(weighed *message.WeightMeasured) string {
	under, over := converted(l.Under, weighed.Unit), converted(l.Over, weighed.Unit)
	switch {
	case under == nil && over == nil:
		return ""
	case under != nil && weighed.Net.Cmp(*under) < 0:
		return checkUnder
	case over != nil && weighed.Net.Cmp(*over) > 0:
		return checkOver
	}
	return checkIn
}

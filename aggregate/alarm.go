package aggregate

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	sideAbove = "above"
	sideBelow = "below"
	// holdGrace is how long after the end of a hold a sample that would cancel it may still arrive.
	holdGrace = 250 * time.Millisecond
)

// Alarm watches one channel for values above or below a limit, or both.
type Alarm struct {
	// Name is by default made of the channel and the limits.
	Name    string            `yaml:"name"`
	Channel string            `yaml:"channel"`
	Above   *message.Quantity `yaml:"above"`
	Below   *message.Quantity `yaml:"below"`
	// Hysteresis is how far back within the limit the value must come to clear the alarm.
	Hysteresis message.Quantity `yaml:"hysteresis"`
	// Hold is how long the value must stay past the limit to raise it.
	Hold time.Duration `yaml:"hold"`
}

// Validate checks the alarm.
func (a *Alarm) Validate() error {
	switch {
	case a.Channel == "":
		return errors.New("channel: name the channel to watch, such as weight")
	case a.Above == nil && a.Below == nil:
		return errors.New("above: an alarm needs above, below or both")
	case exceeds(a.Below, a.Above):
		return fmt.Errorf("below: must not be more than above (%s), or every value is an alarm", a.Above)
	case a.Hysteresis.Value.Sign() < 0:
		return errors.New("hysteresis: must not be negative")
	case a.Hold < 0 || a.Hold > 366*day:
		return errors.New("hold: must be from 0s to a year")
	}
	return nil
}

func (a Alarm) name() string {
	if a.Name != "" {
		return a.Name
	}
	name := a.Channel
	if a.Above != nil {
		name += " above " + a.Above.String()
	}
	if a.Below != nil {
		name += " below " + a.Below.String()
	}
	return name
}

// alarmChannels lists the channels that alarms watch, each once.
func (s *Settings) alarmChannels() (names []string) {
	for _, alarm := range s.Alarms {
		if !slices.Contains(names, alarm.Channel) {
			names = append(names, alarm.Channel)
		}
	}
	return names
}

// thresholds are an Alarm's limits in one unit. A limit that cannot be converted to it is nil.
type thresholds struct {
	isSet        bool
	unit         string
	above, below *message.Decimal
	hysteresis   message.Decimal
}

func (a *Alarm) thresholdsIn(unit string) thresholds {
	hysteresis, _ := a.Hysteresis.In(unit)
	return thresholds{true, unit, converted(a.Above, unit), converted(a.Below, unit), hysteresis}
}

// crossed gives the side and the limit that value is past, if any.
func (t *thresholds) crossed(value message.Decimal) (side string, limit message.Decimal) {
	switch {
	case t.above != nil && value.Cmp(*t.above) > 0:
		return sideAbove, *t.above
	case t.below != nil && value.Cmp(*t.below) < 0:
		return sideBelow, *t.below
	}
	return "", limit
}

// keeps reports whether value keeps an alarm standing on that side.
func (t *thresholds) keeps(side string, value message.Decimal) bool {
	if side == sideAbove {
		return t.above != nil && value.Add(t.hysteresis).Cmp(*t.above) > 0
	}
	return t.below != nil && value.Sub(t.hysteresis).Cmp(*t.below) < 0
}

type alarmPhase uint8

const (
	alarmIdle alarmPhase = iota
	// alarmHolding is past the limit, but not yet for the hold time.
	alarmHolding
	alarmStanding
)

// alarmRule raises and clears the alarms in Settings.Alarms.
type alarmRule struct {
	ruleDefaults
	// alarms has the state of the configured alarm at the same index.
	alarms []alarm
	// removed are standing alarms that the settings no longer have. The next tick clears them.
	removed []alarm
}

type alarm struct {
	message.Alarm
	phase alarmPhase
	held  time.Duration
	// isPast is set when late samples crossed the limit. Only then may late samples clear it.
	isPast bool
	// isNull is set while the channel has no number. The hold then waits for the next one.
	isNull bool
	limits thresholds
}

func (r *alarmRule) configure(settings *Settings) {
	old := slices.Concat(r.alarms, r.removed)
	r.alarms = nil
	for _, setting := range settings.Alarms {
		state := alarm{Alarm: message.Alarm{Alarm: setting.name(), Channel: setting.Channel}}
		at := slices.IndexFunc(old, func(a alarm) bool { return a.Alarm.Alarm == state.Alarm.Alarm && a.Channel == state.Channel })
		if at >= 0 {
			state, state.limits = old[at], thresholds{}
			old = slices.Delete(old, at, at+1)
		}
		r.alarms = append(r.alarms, state)
	}
	r.removed = slices.DeleteFunc(old, func(a alarm) bool { return a.phase != alarmStanding })
}

func (r *alarmRule) add(s *message.Sample, c *call) {
	for i := range r.alarms {
		r.alarms[i].add(&c.settings.Alarms[i], s, c)
	}
}

func (a *alarm) add(setting *Alarm, s *message.Sample, c *call) {
	if a.isPast && c.clock.past.count < 2 && !c.at.isLate {
		a.isPast = false
	}
	isOwnTimeline := a.phase == alarmIdle || a.isPast == c.at.isLate
	if isOwnTimeline && a.phase == alarmHolding {
		a.held += c.place.elapsed
		if overdue := a.held - setting.Hold; overdue >= holdGrace && !a.isNull {
			// The hold ended between two samples. Had they come live, a tick would have raised it.
			a.raise(moment{c.at.time.Add(-overdue), c.at.quality, c.at.isLate}, c)
		}
	}
	channel := s.Find(setting.Channel)
	if channel == nil {
		return
	}
	if !hasNumber(s, channel) {
		a.isNull = a.isNull || isOwnTimeline
		return
	}
	if !a.limits.isSet || a.limits.unit != channel.Unit {
		a.limits = setting.thresholdsIn(channel.Unit)
	}
	side, _ := a.limits.crossed(channel.Value)
	// The present takes over an alarm from a replay by crossing the limit itself.
	takesOver := !c.at.isLate && side != ""
	if isOwnTimeline || takesOver {
		a.judge(channel, setting.Hold, c)
	}
}

func (a *alarm) judge(channel *message.Channel, hold time.Duration, c *call) {
	value := channel.Value
	side, limit := a.limits.crossed(value)
	if a.phase != alarmIdle && channel.Unit != a.Unit {
		a.Peak, _ = message.Quantity{Value: a.Peak, Unit: a.Unit}.In(channel.Unit)
		a.Limit, _ = message.Quantity{Value: a.Limit, Unit: a.Unit}.In(channel.Unit)
	}
	a.Value, a.Unit = value, channel.Unit
	a.isPast, a.isNull = c.at.isLate, false
	if a.phase == alarmStanding && !a.limits.keeps(a.Side, value) {
		a.phase = alarmIdle
		c.report(c.at, message.AlarmCleared(a.Alarm))
	}
	if a.phase == alarmHolding && side != a.Side {
		a.phase = alarmIdle
	}
	if a.phase == alarmIdle {
		if side == "" {
			return
		}
		a.phase, a.held = alarmHolding, 0
		a.Side, a.Limit = side, limit
		a.Since, a.Peak = c.at.time, value
	}
	further := value.Cmp(a.Peak)
	if (a.Side == sideAbove && further > 0) || (a.Side == sideBelow && further < 0) {
		a.Peak = value
	}
	if a.phase == alarmHolding && a.held >= hold {
		a.raise(c.at, c)
	}
}

func (a *alarm) raise(at moment, c *call) {
	a.phase = alarmStanding
	c.report(at, message.AlarmRaised(a.Alarm))
}

// due is when the hold ends, if no further sample comes.
func (a *alarm) due(hold time.Duration, c *call) time.Duration {
	if a.phase != alarmHolding || a.isPast || a.isNull {
		return never
	}
	return c.afterSilence(max(hold-a.held, 0) + holdGrace)
}

func (r *alarmRule) due(c *call) time.Duration {
	if len(r.removed) > 0 {
		return 0
	}
	due := never
	for i := range r.alarms {
		due = min(due, r.alarms[i].due(c.settings.Alarms[i].Hold, c))
	}
	return due
}

func (r *alarmRule) tick(c *call) {
	for _, removed := range r.removed {
		c.report(c.at, message.AlarmCleared(removed.Alarm))
	}
	r.removed = nil
	for i := range r.alarms {
		a, hold := &r.alarms[i], c.settings.Alarms[i].Hold
		if c.now.Mono >= a.due(hold, c) {
			at := c.lastMoment()
			at.time = at.time.Add(max(hold-a.held, 0))
			a.raise(at, c)
		}
	}
}

// standing lists the alarms that are raised. r may be nil.
func (r *alarmRule) standing() (alarms []message.Alarm) {
	if r == nil {
		return nil
	}
	for i := range r.alarms {
		if r.alarms[i].phase == alarmStanding {
			alarms = append(alarms, r.alarms[i].Alarm)
		}
	}
	return alarms
}

func (r *alarmRule) problems(c *call) (problems []message.Problem) {
	for i := range r.alarms {
		setting, name := &c.settings.Alarms[i], r.alarms[i].Alarm.Alarm
		channel, why, nextStep := c.lookAt(setting.Channel)
		if channel != nil {
			problems = append(problems, unitProblems(channel, setting.Above, setting.Below)...)
			continue
		}
		problems = append(problems, message.Problem{
			Code: "alarm_blind", Text: fmt.Sprintf("The alarm %q cannot see: %s.", name, why), NextStep: nextStep,
		})
	}
	return problems
}

func (r *alarmRule) isBlank() bool {
	return len(r.removed) == 0 && !slices.ContainsFunc(r.alarms, func(a alarm) bool { return a.phase != alarmIdle })
}

func (r *alarmRule) code(c *compact.Codec, present message.Time) {
	codeAlarm := func(c *compact.Codec, a *alarm) {
		a.code(c, present)
		if a.phase != alarmIdle {
			c.Bool(&a.isNull)
		}
	}
	compact.List(c, &r.alarms, codeAlarm)
	compact.List(c, &r.removed, codeAlarm)
}

func (a *alarm) code(c *compact.Codec, present message.Time) {
	compact.Uint(c, &a.phase)
	if a.phase == alarmIdle {
		return
	}
	compact.Text(c, &a.Alarm.Alarm)
	stored.Name(c, &a.Channel)
	stored.Name(c, &a.Side)
	stored.Name(c, &a.Unit)
	stored.Decimals(c, &a.Limit, &a.Value, &a.Peak)
	stored.Time(c, &a.Since, present)
	stored.Spans(c, &a.held)
	c.Bool(&a.isPast)
}

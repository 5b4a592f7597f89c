package aggregate

import (
	"errors"
	"fmt"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// meterPatience is the least silence after which held readings are judged by what there is. It
	// is shorter than windowGrace, so that they can still be booked on an open window.
	meterPatience = 5 * time.Second
	// glitchMemory is how long ignored readings stay a problem.
	glitchMemory = time.Hour
)

// Counter marks a channel as a meter's running total.
type Counter struct {
	Channel string `yaml:"channel"`
	// Rollover is the value at which the meter shows 0 again, such as 65536.
	Rollover message.Decimal `yaml:"rollover"`
}

// UnmarshalText lets a channel's name stand for a counter with no rollover.
func (c *Counter) UnmarshalText(name []byte) error {
	c.Channel = string(name)
	return c.Validate()
}

// Validate checks the counter.
func (c *Counter) Validate() error {
	switch {
	case c.Channel == "":
		return errors.New("channel: name the channel that counts, such as energy")
	case c.Rollover.Sign() < 0:
		return errors.New("rollover: must be above 0")
	}
	return nil
}

// meterRule books the consumption of the channels in Settings.Counters.
type meterRule struct {
	ruleDefaults
	meters []meter
}

// meter connects one channel's register to the device's samples, windows and events.
type meter struct {
	channel, unit string
	register      register
	// newest is the time of the newest reading.
	newest message.Time

	// arrived is when that reading came by the gateway's clock. gaps are the last two between arrivals.
	arrived message.Time
	gaps    [2]time.Duration
	// isWaiting is set while held readings wait for more, or for silence.
	isWaiting bool

	// glitch is the last report of ignored readings, made at glitchedAt. Neither is saved.
	glitch     *message.ReadingIgnored
	glitchedAt time.Duration
}

func (r *meterRule) configure(settings *Settings) {
	r.meters = carryOver(settings.Counters, r.meters,
		func(setting Counter, m meter) bool { return m.channel == setting.Channel },
		func(setting Counter) meter { return meter{channel: setting.Channel} })
	for i := range r.meters {
		r.meters[i].register.rollover = settings.Counters[i].Rollover
	}
}

// add books nothing for a reading older than the newest: what it shows was already counted.
func (r *meterRule) add(s *message.Sample, c *call) {
	for i := range r.meters {
		m := &r.meters[i]
		channel := numberOf(s, m.channel)
		if channel == nil {
			continue
		}
		c.windows.statsAt(s.Time, channel, c).isCounter = true
		if !c.isNewest(s, &m.newest) {
			continue
		}
		if channel.Unit != m.unit {
			m.settle(true, c)
			m.unit, m.register = channel.Unit, register{rollover: m.register.rollover}
		}
		m.gaps = [2]time.Duration{m.gaps[1], min(max(c.now.Wall.Sub(m.arrived), 0), day).Round(time.Millisecond)}
		m.arrived = c.now.Wall
		m.register.add(message.TimedValue{Value: channel.Value, Time: s.Time})
		m.settle(false, c)
	}
}

// settle books or reports each reading that can now be judged.
func (m *meter) settle(isSilent bool, c *call) {
	var run ignoredReadings
	for {
		verdict, decided := m.register.decide(isSilent)
		if !decided {
			break
		}
		if verdict.ignored.reason != run.reason {
			m.reportIgnored(run, c)
			run = verdict.ignored
		} else {
			run.count += verdict.ignored.count
		}
		if !verdict.consumed.IsZero() {
			sums := c.windows.statsAt(verdict.time, &message.Channel{Name: m.channel, Unit: m.unit}, c)
			sums.isCounter, sums.consumption = true, sums.consumption.Add(verdict.consumed)
		}
	}
	m.reportIgnored(run, c)
	m.isWaiting = !isSilent && len(m.register.held) > 0
}

func (m *meter) reportIgnored(run ignoredReadings, c *call) {
	if run.count == 0 {
		return
	}
	m.glitch = &message.ReadingIgnored{
		Channel: m.channel, Reason: run.reason, Value: run.Value, Count: run.count, Total: run.total, Unit: m.unit,
	}
	m.glitchedAt = c.now.Mono
	c.report(moment{time: run.Time, quality: c.live.quality}, *m.glitch)
}

func (m *meter) due(c *call) time.Duration {
	if !m.isWaiting {
		return never
	}
	wait := max(meterPatience, 3*min(m.gaps[0], m.gaps[1])) // One of them may have been an outage.
	return c.excusing(c.afterWall(m.arrived, wait), wait)
}

func (r *meterRule) due(c *call) time.Duration {
	due := never
	for i := range r.meters {
		due = min(due, r.meters[i].due(c))
	}
	return due
}

func (r *meterRule) tick(c *call) {
	for i := range r.meters {
		if m := &r.meters[i]; c.now.Mono >= m.due(c) {
			m.settle(true, c)
		}
	}
}

func (r *meterRule) flush(c *call) {
	for i := range r.meters {
		r.meters[i].settle(true, c)
	}
}

func (r *meterRule) problems(c *call) (problems []message.Problem) {
	for i := range r.meters {
		m := &r.meters[i]
		// A meter that is away loses nothing, so only a wrong name is a problem.
		if c.clock.started && c.presence.connected && !m.register.known {
			if channel, why, nextStep := c.lookAt(m.channel); channel == nil {
				problems = append(problems, message.Problem{Code: "meter_blind", Text: "A counter books nothing: " + why + ".", NextStep: nextStep})
			}
		}
		glitch := message.Problem{Code: "meter_glitch", NextStep: "Compare it with the meter's display, and check the wiring and the register's type."}
		switch held := m.register.held; {
		case len(held) > 0 && !held[0].Value.IsZero() && (!m.isWaiting || held[0].count > bearingReadings):
			glitch.Text = fmt.Sprintf("The counter %q went from %s to %s. That is booked once it counts on from there.",
				m.channel, m.register.total.Value, held[0].Value)
		case m.glitch != nil && c.now.Mono-m.glitchedAt < glitchMemory:
			glitch.Text = fmt.Sprintf("The counter %q showed %s beside %s, which was ignored.", m.channel, m.glitch.Value, m.glitch.Total)
		default:
			continue
		}
		problems = append(problems, glitch)
	}
	return problems
}

func (r *meterRule) isBlank() bool { return len(r.meters) == 0 }

func (r *meterRule) code(c *compact.Codec, present message.Time) {
	compact.List(c, &r.meters, func(c *compact.Codec, m *meter) {
		stored.Name(c, &m.channel)
		stored.Name(c, &m.unit)
		stored.Time(c, &m.newest, present)
		stored.Time(c, &m.arrived, present)
		c.Bool(&m.isWaiting)
		stored.Spans(c, &m.gaps[0], &m.gaps[1])
		m.register.code(c, present)
	})
}

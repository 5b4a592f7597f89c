package aggregate

import (
	"slices"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const (
	// windowGrace is how long a quiet device's window waits after its end or its last sample. It
	// leaves two of the promised ten seconds for ticks, the commit and the uplink.
	windowGrace = 8 * time.Second
	// jumpGrace is the least time in which a further sample may show that a jump was a stray.
	jumpGrace = 2 * time.Second
	// maxOpenWindows holds the present, a replay, and strays up to five minutes ahead.
	maxOpenWindows = 12
	// maxAhead is how far ahead of the present a window waits for the device to reach it.
	maxAhead = 5 * time.Minute
)

// window sums up the samples from start up to end that were not yet sent.
type window struct {
	start, end message.Time
	quality    message.TimeQuality
	due        time.Duration
	channels   statsList
	weighings  statsList
}

func (w *window) holds(t message.Time) bool { return t >= w.start && t < w.end }

// noteQuality keeps the first doubt about a time in the window.
func (w *window) noteQuality(quality message.TimeQuality) {
	if quality != "" && w.quality == "" {
		w.quality = quality
	}
}

// isCrowded is true only for a device that keeps inventing units.
func (w *window) isCrowded(c *call) bool {
	return max(len(w.channels.all), len(w.weighings.all)) >= 2*c.settings.MaxChannels
}

// wait puts the window off until a grace after its end by the device's clock or the gateway's,
// whichever gets there first, but at least a grace from now.
func (w *window) wait(c *call) {
	deviceNow := c.clock.present.time.Add(c.now.Mono - c.clock.present.arrived)
	left := min(w.end.Sub(max(deviceNow, c.now.Wall)), w.end.Sub(w.start)+maxAhead)
	w.due = c.now.Mono + max(left, 0) + windowGrace
}

func (w *window) fact() message.Fact {
	data := message.Aggregate{Start: w.start, End: w.end, Channels: w.channels.summary()}
	if len(w.weighings.all) > 0 {
		data.Weighings = w.weighings.summary()
	}
	return message.Fact{Time: w.start, TimeQuality: w.quality, Data: data}
}

func floor(t message.Time, length time.Duration) message.Time {
	rest := t % message.Time(length)
	if rest < 0 {
		rest += message.Time(length)
	}
	return t - rest
}

// windows holds the open windows, the most recently used first.
type windows []*window

func (ws *windows) add(s *message.Sample, c *call) {
	if len(s.Channels) == 0 {
		return
	}
	w := ws.at(s.Time, c)
	w.noteQuality(s.TimeQuality)
	if len(w.channels.all) == 0 {
		w.channels.start(s.Channels)
	}
	next := 0
	for i := range s.Channels {
		channel := &s.Channels[i]
		var found *stats
		found, next = w.channels.of(channel, next)
		if hasNumber(s, channel) {
			found.add(message.TimedValue{Value: channel.Value, Time: s.Time})
		} else {
			found.missing++
		}
	}
	// A clock that has stopped would keep its window open for ever.
	if c.clock.lent <= c.settings.Window {
		w.wait(c)
	}
}

// statsAt gives a channel's stats in the window of a time, for a rule to book something on.
func (ws *windows) statsAt(t message.Time, channel *message.Channel, c *call) *stats {
	found, _ := ws.at(t, c).channels.of(channel, 0)
	return found
}

// addWeighing counts a weighing, or with a nil net a miss. The weigher sees a load's end a sample or
// two after it. If its window was sent meanwhile it counts in the present's, so that none is split.
func (ws *windows) addWeighing(at moment, net *message.Decimal, unit string, c *call) {
	t := at.time
	if !at.isLate && !slices.ContainsFunc(*ws, func(w *window) bool { return w.holds(t) }) {
		t = max(t, c.clock.present.time)
	}
	w := ws.at(t, c)
	w.noteQuality(at.quality)
	found, _ := w.weighings.of(&message.Channel{Name: message.WeighingsNet, Unit: unit, Missing: net == nil}, 0)
	if net == nil {
		found.missing++
	} else {
		found.add(message.TimedValue{Value: *net, Time: at.time})
	}
}

// at returns the window of a time, and opens it if need be.
func (ws *windows) at(t message.Time, c *call) *window {
	if open := *ws; len(open) > 0 && open[0].holds(t) && !open[0].isCrowded(c) {
		return open[0]
	}
	ws.send(c, func(w *window) bool { return w.isCrowded(c) })
	at := slices.IndexFunc(*ws, func(w *window) bool { return w.holds(t) })
	if at < 0 {
		if len(*ws) >= maxOpenWindows {
			ws.sendIdlest(c)
		}
		start := floor(t, c.settings.Window)
		opened := &window{start: start, end: start.Add(c.settings.Window)}
		opened.wait(c)
		if c.clock.lent > c.settings.Window {
			opened.due = c.now.Mono + c.settings.Window
		}
		at = len(*ws)
		*ws = append(*ws, opened)
	}
	open := *ws
	found := open[at]
	copy(open[1:], open[:at])
	open[0] = found
	return found
}

func (ws *windows) sendIdlest(c *call) {
	open := *ws
	idlest := open[len(open)-1]
	if idlest.holds(c.clock.present.time) {
		idlest = open[len(open)-2]
	}
	ws.send(c, func(w *window) bool { return w == idlest })
}

// sendPassed sends what a timeline left behind in going from one time to another.
func (ws *windows) sendPassed(from, to message.Time, c *call) {
	if open := *ws; len(open) == 1 && open[0].holds(to) {
		return
	}
	ws.send(c, func(w *window) bool {
		isReplaying := c.clock.past.count > 1 && w.holds(c.clock.past.last.time)
		return w.end > from && w.end <= to && !isReplaying && !w.holds(c.clock.present.time)
	})
}

// hasten makes the present's window due soon, as the device's time has jumped past its end. If
// that was a stray, the next sample gives the window its full time again.
func (ws windows) hasten(to message.Time, c *call) {
	present := c.clock.present
	pace := c.now.Mono - present.arrived
	if present.time.Add(pace).Sub(c.now.Wall).Abs() < windowGrace {
		pace = max(pace, c.presence.rhythm.usual) // These are no stored samples, sent in a hurry.
	}
	for _, w := range ws {
		isPlausible := to <= max(c.now.Wall, w.end.Add(2*c.settings.Window))
		if w.holds(present.time) && w.end <= to && isPlausible {
			w.due = min(w.due, c.now.Mono+max(jumpGrace, 3*pace))
		}
	}
}

// send sends and forgets the chosen windows, the earliest first.
func (ws *windows) send(c *call, chosen func(*window) bool) {
	for {
		earliest := -1
		for i, w := range *ws {
			if chosen(w) && (earliest < 0 || w.start < (*ws)[earliest].start) {
				earliest = i
			}
		}
		if earliest < 0 {
			return
		}
		c.emit((*ws)[earliest].fact())
		*ws = slices.Delete(*ws, earliest, earliest+1)
	}
}

func (ws windows) due() time.Duration {
	due := never
	for _, w := range ws {
		due = min(due, w.due)
	}
	return due
}

// code saves each window's wait as it stood at resumed. known has the channels that it likely holds.
func (ws *windows) code(c *compact.Codec, present message.Time, resumed time.Duration, known []latestChannel) {
	compact.List(c, (*[]*window)(ws), func(c *compact.Codec, field **window) {
		w := need(field)
		w.code(c, present, resumed, known)
		likely := message.Channel{Name: message.WeighingsNet}
		if len(known) > 0 {
			likely.Unit = known[0].Unit
		}
		compact.List(c, &w.weighings.all, func(c *compact.Codec, s *stats) { s.code(c, w.start, present, &likely) })
	})
}

// code leaves out the weighings.
func (w *window) code(c *compact.Codec, present message.Time, resumed time.Duration, known []latestChannel) {
	stored.Time(c, &w.start, present)
	stored.Time(c, &w.end, w.start)
	compact.Text(c, &w.quality)
	compact.List(c, &w.channels.all, func(c *compact.Codec, s *stats) {
		var likely *message.Channel
		if len(known) > 0 {
			likely, known = &known[0].Channel, known[1:]
		}
		s.code(c, w.start, present, likely)
	})
	wait := (w.due - resumed).Round(time.Millisecond)
	stored.Spans(c, &wait)
	if c.Reading() {
		w.due = resumed + wait
	}
}

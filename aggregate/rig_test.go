package aggregate

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
)

const (
	ms       = time.Millisecond
	tickRate = 250 * ms
)

var (
	noon = message.TimeOf(time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC))
	dec  = message.MustDecimal
)

func quantity(text string) *message.Quantity {
	var parsed message.Quantity
	if err := parsed.UnmarshalText([]byte(text)); err != nil {
		panic(err)
	}
	return &parsed
}

func physicalSample(scale physics.Scale, elapsed time.Duration) message.Sample {
	reading := scale.At(elapsed)
	s := message.Sample{
		Time: noon.Add(elapsed), OwnTime: true,
		Channels: []message.Channel{{Name: message.ChannelWeight, Unit: scale.Unit, Value: reading.Net}},
	}
	if scale.HasFlag {
		s.Stability = message.Moving
	}
	if scale.HasFlag && reading.Stable {
		s.Stability = message.Stable
	}
	return s
}

// rig runs a device in virtual time, ticking it as the gateway does.
type rig struct {
	*testing.T
	device   *Device
	settings Settings
	now      message.Instant
	// skew is how far the device's clock is ahead of the gateway's.
	skew time.Duration
	// flag is the stability of the samples that hold sends.
	flag  message.Stability
	facts []message.Fact
	// sent has the monotonic moment of each fact.
	sent []time.Duration
}

func newRig(t *testing.T, settings Settings) *rig {
	return &rig{T: t, device: NewDevice(settings), settings: settings, now: message.Instant{Wall: noon}, flag: message.Stable}
}

func (r *rig) emit(fact message.Fact) {
	if _, err := json.Marshal(fact.Data); err != nil {
		r.Fatalf("%+v cannot be encoded: %v", fact.Data, err)
	}
	if live, is := fact.Data.(*message.LiveSample); is {
		fact.Data = live.Value()
	}
	r.facts, r.sent = append(r.facts, fact), append(r.sent, r.now.Mono)
}

func (r *rig) wait(length time.Duration) {
	for length > 0 {
		step := min(length, tickRate-time.Duration(r.now.Wall)%tickRate)
		r.now, length = message.Instant{Wall: r.now.Wall.Add(step), Mono: r.now.Mono + step}, length-step
		if time.Duration(r.now.Wall)%tickRate == 0 {
			r.device.Tick(r.now, r.emit)
		}
	}
}

// send delivers samples as one message.
func (r *rig) send(samples ...message.Sample) {
	r.Helper()
	if err := r.device.Admits(samples); err != nil {
		r.Fatal(err)
	}
	for i := range samples {
		r.device.Add(&samples[i], r.now, r.emit)
	}
}

// sample makes a sample from fields such as "weight=1.5kg", "door:open", "temp=null" or "overload".
func sample(at message.Time, fields string) message.Sample {
	s := message.Sample{Time: at, OwnTime: true}
	for field := range strings.FieldsSeq(fields) {
		if name, text, isChannel := strings.Cut(field, "="); isChannel {
			channel := message.Channel{Name: name, Missing: text == "null"}
			if !channel.Missing {
				number := strings.TrimRight(text, "abcdefghijklmnopqrstuvwxyz")
				channel.Value, channel.Unit = dec(number), text[len(number):]
			}
			s.Channels = append(s.Channels, channel)
		} else if name, text, isLabel := strings.Cut(field, ":"); isLabel {
			s.Labels = append(s.Labels, message.Label{Name: name, Value: text})
		} else if field == "moving" {
			s.Stability = message.Moving
		} else if s.Printed = field == "printed"; !s.Printed {
			s.Condition = message.Condition(field)
		}
	}
	return s
}

func (r *rig) deviceTime() message.Time { return r.now.Wall.Add(r.skew) }

// say sends one sample dated now.
func (r *rig) say(fields string) {
	s := sample(r.deviceTime(), fields)
	if s.Stability == message.StabilityUnknown {
		s.Stability = r.flag
	}
	r.send(s)
}

// repeat sends the same fields at an interval, for a length of time.
func (r *rig) repeat(fields string, interval, length time.Duration) {
	for range length / interval {
		r.say(fields)
		r.wait(interval)
	}
}

// hold sends the same fields at 100 Hz.
func (r *rig) hold(fields string, length time.Duration) { r.repeat(fields, 10*ms, length) }

// weigh shows each weight for half a second.
func (r *rig) weigh(weights string) {
	for weight := range strings.FieldsSeq(weights) {
		r.hold("weight="+weight, 500*ms)
	}
}

// restart saves the device, and restores it in a new process after some downtime.
func (r *rig) restart(downtime time.Duration) {
	r.Helper()
	state := r.device.AppendState(nil)
	r.now = message.Instant{Wall: r.now.Wall.Add(downtime), Mono: 3 * ms}
	var err error
	if r.device, err = RestoreDevice(r.settings, state, r.now); err != nil {
		r.Fatal(err)
	}
}

func all[T message.Data](r *rig) (found []T) {
	for _, fact := range r.facts {
		if data, ok := fact.Data.(T); ok {
			found = append(found, data)
		}
	}
	return found
}

// expect compares the events so far, in short form and without presence, and forgets all facts.
func (r *rig) expect(want ...string) {
	r.Helper()
	var got []string
	for _, fact := range r.facts {
		if text := brief(fact.Data); text != "" {
			got = append(got, text)
		}
	}
	if r.facts, r.sent = nil, nil; !slices.Equal(got, want) {
		r.Errorf("events %q, want %q", got, want)
	}
}

func brief(data message.Data) string {
	switch event := data.(type) {
	case message.WeightMeasured:
		return strings.Join(strings.Fields(fmt.Sprint(event.Net, event.Unit, " ", event.Check, " ", event.Order)), " ")
	case message.WeighingMissed:
		return "missed: " + event.Reason
	case message.WeightChanged:
		return fmt.Sprint(event.Before, " to ", event.After, " by ", event.Difference)
	case message.ScaleTared:
		return strings.TrimSpace(fmt.Sprint("tared ", event.Tare, " ", event.Command))
	case message.ScaleZeroed:
		return "zeroed"
	case message.AlarmRaised:
		return fmt.Sprint("raised ", event.Side, " ", event.Value)
	case message.AlarmCleared:
		return fmt.Sprint("cleared, peak ", event.Peak)
	case message.StateChanged:
		return event.Field + " " + event.From + " to " + event.To
	case message.ReadingIgnored:
		return fmt.Sprint(event.Reason, " ", event.Value, " x", event.Count)
	case message.OrderStarted:
		return "started " + event.Order
	case message.ProductionCompleted:
		return fmt.Sprint("completed ", event.Order, ": ", event.Count, " make ", event.Total, event.Unit)
	}
	return ""
}

// expectCounts compares the aggregates so far, each as its start after noon and a channel's count.
func (r *rig) expectCounts(channel string, want ...string) {
	r.Helper()
	var got []string
	for _, part := range all[message.Aggregate](r) {
		got = append(got, fmt.Sprint(part.Start.Sub(noon), " ", part.Channels[channel].Count))
	}
	if !slices.Equal(got, want) {
		r.Errorf("aggregates %q, want %q", got, want)
	}
}

func expectJSON(t *testing.T, value any, want string) {
	t.Helper()
	if got, err := json.Marshal(value); err != nil || string(got) != want {
		t.Errorf("got  %s (%v)\nwant %s", got, err, want)
	}
}

// expectProblems compares the device's problems, each as "code: part of its text".
func (r *rig) expectProblems(want ...string) {
	r.Helper()
	got := r.device.Problems(r.now)
	fits := func(problem message.Problem, want string) bool {
		code, part, _ := strings.Cut(want, ": ")
		return problem.Code == code && strings.Contains(problem.Text, part) && problem.NextStep != ""
	}
	if !slices.EqualFunc(got, want, fits) {
		r.Errorf("problems %+v, want %q", got, want)
	}
}

// order starts an order from a command's data.
func (r *rig) order(data string) {
	r.Helper()
	order, err := message.ParseOrder([]byte(data))
	if err == nil {
		err = r.device.BeginOrder(order, "", r.now, r.emit)
	}
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) complete() {
	r.Helper()
	if err := r.device.CompleteOrder("", "", r.now, r.emit); err != nil {
		r.Fatal(err)
	}
}

// burst sends each weight ten times at once. timeOf gives the time of each sample, or 0 for none.
func (r *rig) burst(weights string, timeOf func(i time.Duration) message.Time) {
	i := time.Duration(0)
	for weight := range strings.FieldsSeq(weights) {
		for range 10 {
			s := sample(timeOf(i), "weight="+weight)
			s.Stability = r.flag
			if s.Time == 0 {
				s.Time, s.OwnTime = r.now.Wall, false
			}
			r.send(s)
			i++
		}
	}
}

// from gives times at 10 Hz.
func from(start message.Time) func(time.Duration) message.Time {
	return func(i time.Duration) message.Time { return start.Add(i * 100 * ms) }
}

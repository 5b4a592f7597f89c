package aggregate

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
)

const sampleSpacing = 40 * ms

// delivery says how the samples of a scale's stream reach the gateway. They are disturbed from start on.
type delivery struct {
	start, span time.Duration
	// isDelayed, if set, chooses samples of the span. They come after it, perSample behind each current one.
	isDelayed func() bool
	perSample int
	// setBack is how far the scale's clock is set back at start.
	setBack time.Duration
	// repeated is how much of the stream comes once more at start.
	repeated time.Duration
	// isBacklog has the samples come hours late, and fast until after the span.
	isBacklog bool
	// restarts saves and restores the device after each sample.
	restarts bool
}

// weighings plays a simulated scale, and gives its weighings and the number of its misses.
func (d delivery) weighings(t *testing.T, scale physics.Scale, rule Rule) (nets []message.Decimal, missed int) {
	r := newRig(t, Settings{Weighing: Weighing{Rule: rule}})
	send := func(s message.Sample) {
		r.send(s)
		if d.restarts {
			r.restart(0)
		}
	}
	var delayed []message.Sample
	end := d.start + d.span
	if d.isBacklog {
		r.wait(3 * time.Hour)
	}
	for elapsed := time.Duration(0); elapsed < scale.IdleAfter(end+2*scale.Cycle+10*time.Second); elapsed += sampleSpacing {
		if d.isBacklog && elapsed < end+5*time.Second {
			r.wait(sampleSpacing / 400)
		} else if elapsed > 0 {
			r.wait(sampleSpacing)
		}
		s := physicalSample(scale, elapsed)
		if elapsed >= d.start {
			s.Time = s.Time.Add(-d.setBack)
			for ; d.repeated > 0; d.repeated -= sampleSpacing {
				send(physicalSample(scale, elapsed-d.repeated))
			}
		}
		if d.isDelayed != nil && elapsed >= d.start && elapsed < end && d.isDelayed() {
			delayed = append(delayed, s)
			continue
		}
		send(s)
		if elapsed < end+2*sampleSpacing {
			continue
		}
		count := min(d.perSample, len(delayed))
		for _, stored := range delayed[:count] {
			send(stored)
		}
		delayed = delayed[count:]
	}
	r.wait(12 * time.Second)
	for _, weighed := range all[message.WeightMeasured](r) {
		nets = append(nets, weighed.Net)
	}
	return nets, len(all[message.WeighingMissed](r))
}

// expectWeighedAsInOrder starts the span at a seeded point of a load's cycle.
func (d delivery) expectWeighedAsInOrder(t *testing.T, kind string, rule Rule, seed uint64) {
	t.Helper()
	scale := physics.Kinds[kind](seed)
	scale.HasFlag = seed%2 == 0
	d.start = 3*time.Second + time.Duration(rand.New(rand.NewPCG(seed, 0)).Int64N(int64(scale.Cycle)))
	inOrder := delivery{start: d.start, span: d.span}
	want, wantMissed := inOrder.weighings(t, scale, rule)
	got, missed := d.weighings(t, scale, rule)
	if d.setBack > 0 {
		// The load that is on at the step is reported once the step is proved, perhaps after others.
		slices.SortFunc(got, message.Decimal.Cmp)
		slices.SortFunc(want, message.Decimal.Cmp)
	}
	isAlike := func(a, b message.Decimal) bool { return a.Sub(b).Abs().Cmp(scale.Step.Add(scale.Step)) <= 0 }
	if len(want) < 2 || missed != wantMissed || !slices.EqualFunc(got, want, isAlike) {
		t.Errorf("%s %d under %s, %s from %s:\n got %v and %d missed\nwant %v and %d missed", kind, seed, rule, d.span, d.start, got, missed, want, wantMissed)
	}
}

func TestStoredReadingsBehindCurrentOnesAreWeighedInOrder(t *testing.T) {
	for rule, kind := range map[Rule]string{RuleHighest: "platform", RuleFirst: "platform", RuleLast: "filling", RuleConveyor: "conveyor"} {
		for _, span := range []time.Duration{700 * ms, 2500 * ms, 5 * time.Second, 63 * time.Second} {
			for seed := range uint64(12) {
				outage := delivery{span: span, isDelayed: func() bool { return true }, perSample: []int{10, 10_000}[seed/2%2], restarts: seed < 2}
				outage.isBacklog = seed >= 8
				outage.expectWeighedAsInOrder(t, kind, rule, seed)
			}
		}
	}
}

// RabbitMQ deals messages out to an old and a new connection in turn, and later returns those of the old one.
func TestReadingsThatOthersOvertookMakeNoLoad(t *testing.T) {
	for rule, kind := range map[Rule]string{RuleHighest: "platform", RuleLast: "filling"} {
		for _, span := range []time.Duration{200 * ms, 900 * ms, 5 * time.Second} {
			for seed := range uint64(20) {
				random := rand.New(rand.NewPCG(seed, 1))
				dealt := delivery{span: span, isDelayed: func() bool { return random.IntN(2) == 0 }, perSample: 10_000, restarts: seed < 2}
				dealt.isBacklog = seed >= 10
				dealt.expectWeighedAsInOrder(t, kind, rule, seed)
			}
		}
	}
}

func TestAClockThatIsSetBackLosesNoLoad(t *testing.T) {
	for rule, kind := range map[Rule]string{RuleHighest: "platform", RuleFirst: "platform", RuleAverage: "platform", RuleLast: "filling", RuleConveyor: "conveyor"} {
		for _, setBack := range []time.Duration{150 * ms, 990 * ms, 2010 * ms, 20 * time.Second, time.Hour} {
			for seed := range uint64(10) {
				stepped := delivery{span: 30 * time.Second, setBack: setBack, isBacklog: seed/2%2 == 0, restarts: seed == 0}
				stepped.expectWeighedAsInOrder(t, kind, rule, seed)
			}
		}
	}
}

func TestStoredReadingsThatComeTwiceAreNoClockStep(t *testing.T) {
	for rule, kind := range map[Rule]string{RuleHighest: "platform", RuleLast: "filling"} {
		for seed := range uint64(20) {
			twice := delivery{span: 30 * time.Second, repeated: 2 * time.Second, isBacklog: true}
			twice.expectWeighedAsInOrder(t, kind, rule, seed)
		}
	}
}

func TestAClockThatIsSetBackALittleHidesNoReading(t *testing.T) {
	r := newRig(t, Settings{})
	r.hold("weight=0.00", 3*time.Second)
	r.skew = -900 * ms
	r.hold("weight=0.00", 100*ms)
	r.hold("weight=0.00 overload", 500*ms)
	r.hold("weight=0.00", 2*time.Second)
	r.expect("missed: overload")
}

func TestAGapThatStaysOpenDelaysAWeighingByASecond(t *testing.T) {
	for name, goOn := range map[string]func(*rig){
		"the scale goes on":      func(r *rig) { r.hold("weight=0.00", time.Second) },
		"the scale falls silent": func(r *rig) { r.wait(time.Second + tickRate) },
		"the device is dropped":  func(r *rig) { r.device.Flush(r.now, r.emit) },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Settings{})
			r.weigh("0.00 5.00")
			r.wait(2 * time.Second)
			r.hold("weight=0.00", 100*ms)
			r.expect()
			goOn(r)
			r.expect("5.00")
		})
	}
}

func TestASlowReplayHoldsBackOnlyALimitedNumberOfReadings(t *testing.T) {
	r := newRig(t, Settings{})
	r.pulseFor(10 * time.Second)
	stored := r.now.Wall
	r.wait(10 * time.Minute)
	largest := 0
	for end := r.now.Wall; stored < end; stored = stored.Add(50 * ms) {
		r.pulseFor(50 * ms)
		r.send(pulse(stored, "7.00"))
		largest = max(largest, len(r.device.AppendState(nil)))
	}
	r.pulseFor(100 * ms)
	r.wait(time.Minute)
	r.expectWeighings("5.00", 305)
	r.expectWeighings("7.00", 300)
	if largest > maxHoldback+1024 {
		t.Errorf("a state of %d bytes", largest)
	}
}

package aggregate

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
)

func busySettings(rule Rule) Settings {
	return Settings{
		Window: 10 * time.Second, Weighing: Weighing{Rule: rule, LabelsFrom: []LabelSource{{Device: "gate"}}}, States: []string{"lot"},
		Alarms:   []Alarm{{Channel: "weight", Above: quantity("9"), Hysteresis: *quantity("1"), Hold: 70 * ms}},
		Counters: []Counter{{Channel: "pieces", Rollover: dec("100")}},
	}
}

// playPlant plays a seeded run full of mishaps, calling between at each step. It gives the number
// of samples sent.
func playPlant(r *rig, seed uint64, between func()) (sent uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	rarely := func(odds int) bool { return random.IntN(odds) == 0 }
	indicator := physics.Indicator{Scale: physics.Platform(seed)}
	indicator.Scale.Cycle = 4 * time.Second
	indicator.Scale.HasFlag = seed%2 == 0
	for i := range 1000 {
		elapsed := time.Duration(i) * 40 * ms
		s, reading := physicalSample(indicator.Scale, elapsed), indicator.At(elapsed)
		s.Time, s.Channels[0].Value = r.deviceTime(), reading.Net
		extra := sample(0, fmt.Sprintf("pieces=%d tare=%s lot:%d", i/7%100, reading.Tare, i/130))
		s.Channels, s.Labels = append(s.Channels, extra.Channels[:1+seed/2%2]...), extra.Labels
		switch {
		case rarely(90):
			s.Time = s.Time.Add(time.Duration(random.IntN(600)-300) * time.Second)
		case rarely(400):
			r.skew += time.Duration(random.IntN(240)-120) * time.Second
		case rarely(190):
			s.Condition = message.Overload
		case rarely(200):
			s.Time, s.OwnTime, s.TimeQuality = r.now.Wall, false, message.TimeReplaced
		case rarely(280):
			r.device.Adjusting()
			indicator.Tare(elapsed)
		case rarely(150):
			indicator.SetTare(message.Decimal{})
			r.device.Tared(message.ScaleTared{Tare: new(dec("0")), Command: "c"}, r.now, r.emit)
		case rarely(100):
			r.device.AdjustmentFailed(r.now, r.emit)
		case rarely(300):
			r.order(fmt.Sprintf(`{"order":%d,"target":5,"unit":"kg","limits":{"over":9}}`, i))
		case rarely(110):
			r.scan(r.now.Wall, fmt.Sprint("code:", i))
		}
		r.send(s)
		sent++
		between()
		r.wait(40 * ms)
	}
	r.wait(15 * time.Minute)
	if due, ok := r.device.Due(); ok && due < r.now.Mono+time.Minute {
		r.Errorf("seed %d: a device that is long gone still has work", seed)
	}
	r.device.Flush(r.now, r.emit)
	return sent
}

// outcome gives the events and aggregates in order, and the samples counted.
func (r *rig) outcome() (events []string, counted uint64) {
	for _, fact := range r.facts {
		text, _ := json.Marshal(fact)
		switch data := fact.Data.(type) {
		case message.LiveValue:
		case message.Aggregate:
			counted += data.Channels["weight"].Count + data.Channels["weight"].Missing
			events = append(events, string(text))
		default:
			events = append(events, string(text))
		}
	}
	return events, counted
}

func TestRestoringAnywhereChangesNothing(t *testing.T) {
	rules := []Rule{RuleHighest, RuleFirst, RuleLast, RuleConveyor, RuleSilo}
	for seed := range uint64(10) {
		settings := busySettings(rules[seed%5])
		unbroken, broken := newRig(t, settings), newRig(t, settings)
		sent := playPlant(unbroken, seed, func() {})
		playPlant(broken, seed, func() { broken.restart(0) })
		want, _ := unbroken.outcome()
		got, counted := broken.outcome()
		if counted != sent {
			t.Fatalf("seed %d: %d of %d samples were counted", seed, counted, sent)
		}
		for i := range max(len(got), len(want)) {
			if i >= len(got) || i >= len(want) || got[i] != want[i] {
				t.Fatalf("seed %d: restored\n%v\nunbroken\n%v", seed, got[i:min(i+1, len(got))], want[i:min(i+1, len(want))])
			}
		}
	}
}

func TestSteadyScaleAllocatesNothingAndSavesLittle(t *testing.T) {
	scale, device, emit := physics.Platform(1), NewDevice(Settings{}), func(message.Fact) {}
	state, largest := make([]byte, 0, 1024), 0
	var samples [1]message.Sample
	var now message.Instant
	for elapsed := time.Duration(0); elapsed < 59500*ms; elapsed += 10 * ms {
		samples[0], now = physicalSample(scale, elapsed), message.Instant{Wall: noon.Add(elapsed + 81234567), Mono: elapsed}
		device.Add(&samples[0], now, emit)
		largest = max(largest, len(device.AppendState(state)))
	}
	t.Logf("the state takes at most %d bytes", largest)
	allocations := testing.AllocsPerRun(100, func() {
		samples[0].Time++
		_ = device.Admits(samples[:])
		device.Add(&samples[0], now, emit)
		device.Tick(now, emit)
		device.AppendState(state)
	})
	if allocations > 0 || largest > 320 {
		t.Errorf("%g allocations, and a state of %d bytes", allocations, largest)
	}
}

func TestANewerOrCutStateIsRefused(t *testing.T) {
	r := newRig(t, busySettings(RuleHighest))
	r.weigh("0.00 12.00")
	state := r.device.AppendState(nil)
	for size := range state {
		if _, err := RestoreDevice(r.settings, state[:size], r.now); err == nil {
			t.Errorf("%d of %d bytes were accepted", size, len(state))
		}
	}
	state[0]++
	if _, err := RestoreDevice(r.settings, state, r.now); !errors.Is(err, ErrNewerState) {
		t.Errorf("got %v", err)
	}
}

func TestSectionsOfLaterVersionsAreSkipped(t *testing.T) {
	r := newRig(t, Settings{})
	r.order(`{"order":"` + strings.Repeat("A", 200) + `"}`)
	state := r.device.AppendState(nil)
	state = append(state[:len(state)-1], 99, 3, 1, 2, 3, endTag)
	restored, err := RestoreDevice(r.settings, state, r.now)
	if err != nil || restored.Order() != r.device.Order() {
		t.Errorf("got %v", err)
	}
}

func TestEachRuleHasItsOwnTag(t *testing.T) {
	if tag, found := repeated(ruleKinds, func(kind ruleKind) string { return fmt.Sprint(kind.tag) }); found {
		t.Errorf("two rules have the tag %s", tag)
	}
}

// stateAfterGaps is that of a scale that misses some readings and holds others back.
func stateAfterGaps(settings Settings) []byte {
	device := NewDevice(settings)
	for _, step := range []time.Duration{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 16, 17} {
		now := message.Instant{Wall: noon.Add(step * 100 * ms), Mono: step * 100 * ms}
		device.Add(new(sample(now.Wall, "weight=12.00 lot:a")), now, func(message.Fact) {})
	}
	return device.AppendState(nil)
}

func FuzzRestoreDevice(f *testing.F) {
	settings := busySettings(RuleHighest)
	settings.Each, settings.Curve.Alarms = new(true), new(true)
	device, now, emit := NewDevice(settings), message.Instant{Wall: noon}, func(message.Fact) {}
	for i, fields := range []string{"weight=0.00 tare=0", "weight=12.00 pieces=3 lot:a", "weight=12.00", "weight=12.00 overload"} {
		for _, off := range []time.Duration{0, -time.Hour} {
			device.Add(new(sample(noon.Add(off+time.Duration(i)*400*ms), fields)), now, emit)
			f.Add(device.AppendState(nil))
		}
	}
	f.Add(stateAfterGaps(settings))
	for _, name := range []string{"sensor", "scale", "replay"} {
		state, _ := os.ReadFile("testdata/format1/" + name)
		f.Add(state)
	}
	_ = device.BeginOrder(message.Order{Order: "A", OrderTerms: message.OrderTerms{Target: new(dec("5"))}}, "", now, emit)
	f.Add(device.AppendState(nil))
	f.Fuzz(func(t *testing.T, state []byte) {
		device, err := RestoreDevice(settings, state, now)
		if err != nil {
			return
		}
		device.Add(new(sample(noon, "weight=0.00 pieces=1")), now, emit)
		device.State(now)
		device.Problems(now)
		device.Tick(message.Instant{Wall: noon.Add(time.Hour), Mono: time.Hour}, emit)
		device.Flush(now, emit)
		if _, err := RestoreDevice(settings, device.AppendState(nil), now); err != nil {
			t.Error(err)
		}
	})
}

func BenchmarkAdd(b *testing.B) {
	scale, device, emit := physics.Platform(1), NewDevice(Settings{}), func(message.Fact) {}
	samples := make([]message.Sample, 6000)
	for i := range samples {
		samples[i] = physicalSample(scale, time.Duration(i)*10*ms)
	}
	b.ReportAllocs()
	now := message.Instant{Wall: noon}
	for i := 0; b.Loop(); i++ {
		now.Wall, now.Mono = now.Wall.Add(10*ms), now.Mono+10*ms
		s := &samples[i%len(samples)]
		s.Time = now.Wall
		_ = device.Admits(samples[i%len(samples):][:1])
		device.Add(s, now, emit)
	}
}

func BenchmarkAppendState(b *testing.B) {
	device, state := NewDevice(Settings{}), make([]byte, 0, 1024)
	for elapsed := time.Duration(0); elapsed < 5*time.Second; elapsed += 10 * ms {
		device.Add(new(physicalSample(physics.Platform(1), elapsed)), message.Instant{Wall: noon.Add(elapsed), Mono: elapsed}, func(message.Fact) {})
	}
	b.ReportAllocs()
	for b.Loop() {
		device.AppendState(state)
	}
}

// BenchmarkSlowSensor gives a live value for each sample, and encodes and saves as the gateway does.
func BenchmarkSlowSensor(b *testing.B) {
	device, now := NewDevice(Settings{}), message.Instant{Wall: noon}
	samples := []message.Sample{sample(0, "temperature=21.5c humidity=40.1")}
	var body, state []byte
	emit := func(fact message.Fact) {
		body, _ = message.AppendEvent(body[:0], &message.Envelope{Time: fact.Time}, fact.Data)
	}
	b.ReportAllocs()
	for b.Loop() {
		now.Wall, now.Mono = now.Wall.Add(time.Second), now.Mono+time.Second
		samples[0].Time = now.Wall
		_ = device.Admits(samples)
		device.Add(&samples[0], now, emit)
		state = device.AppendState(state[:0])
	}
}

// BenchmarkHeapOfAScale reports what one streaming scale keeps on the heap.
func BenchmarkHeapOfAScale(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	for b.Loop() {
		devices, before := make([]*Device, 200), heap()
		for i := range devices {
			devices[i] = NewDevice(Settings{})
			scale := physics.Platform(uint64(i))
			for elapsed := time.Duration(0); elapsed < 20*time.Second; elapsed += 10 * ms {
				devices[i].Add(new(physicalSample(scale, elapsed)), message.Instant{Wall: noon.Add(elapsed), Mono: elapsed}, func(message.Fact) {})
			}
		}
		b.ReportMetric((heap()-before)/float64(len(devices)), "B/device")
		runtime.KeepAlive(devices)
	}
}

package aggregate

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
)

func TestWeighingCarriesItsDetails(t *testing.T) {
	r := newRig(t, Settings{})
	for _, fields := range []string{"weight=0.000kg", "weight=12.340kg lot:b", "weight=0.000kg lot:c"} {
		r.hold(fields+" tare=1.200kg", time.Second)
	}
	expectJSON(t, all[message.WeightMeasured](r),
		`[{"net":12.340,"gross":13.540,"tare":1.200,"unit":"kg","labels":{"lot":"b"},"firststable":12.340,"laststable":12.340}]`)
	if findings, ok := r.device.Weighing(); !ok || findings.Unit != "kg" || findings.Loaded {
		t.Errorf("findings %+v", findings)
	}
}

// A parcel of 10 kg overshoots to 14 for 0.2 s. The samples come at 10 Hz, dated in whole seconds.
func TestWholeSecondsDoNotMakeAMomentARest(t *testing.T) {
	for _, gap := range []time.Duration{0, 100 * ms} {
		for first := range time.Duration(10) {
			for lands := time.Duration(5); lands < 30; lands++ {
				r := newRig(t, Settings{})
				for i := range time.Duration(70) {
					weight := "0.000"
					if i >= lands && i < lands+2 {
						weight = "14.000"
					} else if i >= lands && i < lands+20 {
						weight = "10.000"
					}
					r.send(sample(floor(noon.Add((first+i)*100*ms-time.Minute), time.Second), "weight="+weight))
					r.wait(gap)
				}
				r.wait(holdbackPatience + tickRate)
				r.expect("10.000")
			}
		}
	}
}

func TestSamplesWithoutTimesInABurstAreWeighed(t *testing.T) {
	untimed := func(time.Duration) message.Time { return 0 }
	for _, flag := range []message.Stability{message.Stable, message.StabilityUnknown} {
		r := newRig(t, Settings{})
		r.flag = flag
		for range 2 {
			r.burst("0.00 1.00 0.00 2.00 0.00 3.00 0.00", untimed)
			r.wait(time.Minute)
			r.expect("1.00", "2.00", "3.00")
		}
	}
}

func TestABurstIsTimedByTheScalesUsualPace(t *testing.T) {
	r := newRig(t, Settings{})
	r.flag = message.StabilityUnknown
	untimed := func(time.Duration) message.Time { return 0 }
	for range 30 {
		r.burst("0.00", untimed)
		r.wait(100 * ms)
	}
	// At the 100 Hz that it has shown, 14.00 lasts a tenth of a second.
	r.burst("14.00 10.00 10.00 10.00 10.00 10.00 0.00", untimed)
	r.wait(time.Minute)
	r.expect("10.00")
}

func TestAStoppedClockStopsNothing(t *testing.T) {
	r := newRig(t, Settings{})
	r.order(`{"order":"A"}`)
	for i := range 1805 {
		r.skew = noon.Add(-time.Hour).Sub(r.now.Wall)
		r.say("weight=" + []string{"0.00", "5.00"}[i/300%2])
		r.wait(100 * ms)
	}
	if parts := len(all[message.Aggregate](r)); parts < 1 || parts > 3 {
		t.Errorf("%d aggregates in three minutes", parts)
	}
	r.expect("started A", "5.00 A", "5.00 A", "5.00 A")
	r.expectProblems("clock_stopped: 2027-01-02T11:00:00.000Z")
}

func TestAMinuteSumsUpItsWeighings(t *testing.T) {
	r := newRig(t, Settings{})
	r.weigh("0g 500g 0g 504g 0g")
	r.restart(0)
	r.hold("weight=0g overload", time.Second)
	r.weigh("0g")
	r.wait(2 * time.Minute)
	net := all[message.Aggregate](r)[0].Weighings[message.WeighingsNet]
	net.First, net.Last = nil, nil
	expectJSON(t, net, `{"count":2,"missing":1,"sum":1004,"min":500,"max":504,"mean":502,"stddev":2,"first":null,"last":null,"unit":"g"}`)
}

func (r *rig) flows() (in, out float64) {
	r.wait(2 * time.Minute)
	for _, part := range all[message.Aggregate](r) {
		in += part.Channels["weight"].Inflow.Float()
		out += part.Channels["weight"].Outflow.Float()
	}
	return in, out
}

func TestASilosMinutesAddUpToWhatWentInAndOut(t *testing.T) {
	// 600 kg come in over ten minutes and 150 go out in one, amid noise, sloshing and spikes.
	content := func(at time.Duration) float64 {
		return 20000 + 60*min(max(at.Minutes()-1, 0), 10) - 150*min(max(at.Minutes()-12, 0), 1)
	}
	for _, interval := range []time.Duration{100 * ms, time.Second, 10 * time.Second} {
		r, random := newRig(t, parse(t, "weighing: {rule: silo}")), rand.New(rand.NewPCG(1, 1))
		for at := time.Duration(0); at < 15*time.Minute; at += interval {
			weight := content(at) + random.NormFloat64()*0.7
			if interval < time.Second && at > 13*time.Minute && at < 14*time.Minute {
				weight += 40 * math.Sin(at.Seconds()*4)
			}
			if interval <= time.Second && at%(37*time.Second) == 20*time.Second {
				weight += 5000
			}
			r.send(sample(r.now.Wall, "weight="+message.Decimal{Coef: int64(math.Round(weight))}.String()+"kg"))
			r.restart(0)
			r.wait(interval)
		}
		if in, out := r.flows(); math.Abs(in-600) > 4 || math.Abs(out-150) > 4 {
			t.Errorf("every %s: %g in and %g out", interval, in, out)
		}
		if minute := all[message.Aggregate](r)[5].Channels["weight"]; math.Abs(minute.Inflow.Float()-60) > 4 || !minute.Outflow.IsZero() {
			t.Errorf("every %s: a minute has %s in and %s out", interval, minute.Inflow, minute.Outflow)
		}
	}
}

func TestATareMovesNothingOutOfASilo(t *testing.T) {
	r := newRig(t, parse(t, "weighing: {rule: silo}"))
	r.hold("weight=900.0", 5*time.Second)
	r.device.Tared(message.ScaleTared{Command: "c"}, r.now, r.emit)
	r.hold("weight=900.0", 200*ms)
	r.hold("weight=0.0", 5*time.Second)
	r.say("weight=-25.0")
	if in, out := r.flows(); in != 0 || out != 25 {
		t.Errorf("%g in and %g out", in, out)
	}
}

func TestASiloThatSendsNetAndGrossHasFlows(t *testing.T) {
	r := newRig(t, parse(t, "weighing: {rule: silo}"))
	r.hold("net=900.0 gross=1000.0", 5*time.Second)
	r.hold("net=700.0 gross=800.0", 5*time.Second)
	r.wait(2 * time.Minute)
	channels := all[message.Aggregate](r)[0].Channels
	expectJSON(t, []any{len(channels), channels["net"].Outflow}, "[2,200.0]")
}

// change sends one sample without a flag, as Sparkplug and OPC UA do, and then waits.
func (r *rig) change(fields string, wait time.Duration) {
	changed := sample(r.now.Wall, fields)
	changed.OnChange = true
	r.send(changed)
	r.wait(wait)
}

func TestASenderOnChangeMayRepeatItself(t *testing.T) {
	for name, repeat := range map[string]func(*rig){
		"never": func(*rig) {},
		"as a heartbeat": func(r *rig) {
			r.flag = message.StabilityUnknown
			r.wait(25 * time.Second)
			r.repeat("weight=0.00", 30*time.Second, 2*time.Minute)
		},
		"in a birth": func(r *rig) { r.change("weight=0.00", 5*time.Second) },
		"in two births": func(r *rig) {
			r.wait(time.Hour)
			r.change("weight=0.00", 50*ms)
			r.change("weight=0.00", 5*time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Settings{})
			r.change("weight=0.00", 5*time.Second)
			repeat(r)
			for _, weight := range []string{"8.20", "12.65"} {
				r.change("weight=3.10", 100*ms)
				r.change("weight="+weight, 4*time.Second)
				r.change("weight=0.00", 5*time.Second)
			}
			for _, weighed := range all[message.WeightMeasured](r) {
				if weighed.Doubts != nil {
					t.Errorf("%s has the doubts %q", weighed.Net, weighed.Doubts)
				}
			}
			r.expect("8.20", "12.65")
		})
	}
}

func TestASenderOnChangeNeedNotReturnToExactlyZero(t *testing.T) {
	r := newRig(t, Settings{})
	var want []string
	for range 10 {
		r.change("weight=0.02", 5*time.Second)
		r.change("weight=3.10", 100*ms)
		r.change("weight=8.22", 4*time.Second)
		r.change("weight=2.00", 100*ms)
		want = append(want, "8.22")
	}
	r.change("weight=0.02", 5*time.Second)
	r.expect(want...)
}

func TestOtherChannelsDoNotHoldAWeighingBack(t *testing.T) {
	for rule, want := range map[Rule]string{RuleFirst: "8.20", RuleSilo: "0.00 to 8.20 by 8.20"} {
		r := newRig(t, Settings{Weighing: Weighing{Rule: rule}})
		for _, weight := range []string{"0.00", "8.20"} {
			r.change("weight="+weight, 0)
			for range 30 {
				r.change("temperature=20", 100*ms)
			}
		}
		r.expect(want)
	}
}

// The listener reads a stream's socket now and then, so samples without a time share that of their read.
func TestAStreamWithoutTimesIsWeighedAlikeHoweverOftenItIsRead(t *testing.T) {
	for kind, rule := range map[string]Rule{"platform": RuleHighest, "filling": RuleLast, "conveyor": RuleConveyor} {
		for seed := range uint64(4) {
			scale := physics.Kinds[kind](seed)
			scale.HasFlag = seed%2 == 0
			weigh := func(readEvery time.Duration) []message.WeightMeasured {
				r := newRig(t, Settings{Weighing: Weighing{Rule: rule}})
				for elapsed := time.Duration(0); elapsed < scale.IdleAfter(3*scale.Cycle); elapsed += 10 * ms {
					r.wait((elapsed+readEvery-1)/readEvery*readEvery - r.now.Mono)
					s := physicalSample(scale, elapsed)
					s.Time, s.OwnTime = r.now.Wall, false
					r.send(s)
				}
				r.wait(2 * time.Second)
				return all[message.WeightMeasured](r)
			}
			want := weigh(10 * ms)
			for _, readEvery := range []time.Duration{45 * ms, 90 * ms, 180 * ms} {
				isAlike := func(a, b message.WeightMeasured) bool {
					return a.Net.Sub(b.Net).Abs().Cmp(scale.Step) <= 0 && slices.Equal(a.Doubts, b.Doubts)
				}
				if got := weigh(readEvery); len(want) < 3 || !slices.EqualFunc(got, want, isAlike) {
					t.Errorf("%s %d, read every %s:\n got %v\nwant %v", kind, seed, readEvery, got, want)
				}
			}
		}
	}
}

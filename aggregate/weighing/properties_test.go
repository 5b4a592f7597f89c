package weighing

import (
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
)

// job is a simulated scale with the rule for it, and the rates at which it can be weighed.
type job struct {
	kind  string
	rule  Rule
	rates []int
}

var jobs = []job{
	{"platform", Highest, []int{100, 10, 2}},
	{"platform", First, []int{100, 10}},
	{"platform", Average, []int{100, 10}},
	{"truck", Highest, []int{20, 5, 1}},
	{"truck", First, []int{20}},
	{"balance", Highest, []int{50, 10, 1}},
	{"filling", Last, []int{50, 10}},
	{"filling", Highest, []int{20}},
	{"conveyor", Conveyor, []int{100, 50}},
	{"silo", Silo, []int{20, 10, 1}},
}

const loadsPlayed = 5

// eachScale runs test for every job and a few seeds, with and without a stable flag.
func eachScale(t *testing.T, test func(*testing.T, job, physics.Scale)) {
	for _, j := range jobs {
		for seed := range uint64(4) {
			scale := physics.Kinds[j.kind](seed)
			scale.HasFlag = seed%2 == 0
			t.Run(fmt.Sprint(j.kind, " ", j.rule, " ", seed), func(t *testing.T) { test(t, j, scale) })
		}
	}
}

// playScale plays some loads. change, if set, is called before each sample is sent.
func playScale(t testing.TB, rule Rule, scale physics.Scale, rate int, change func(*rig, *message.Decimal)) *rig {
	r := newRig(t, Settings{Rule: rule})
	sample := message.Sample{Channels: []message.Channel{{Name: message.ChannelWeight}}}
	for r.now.Sub(noon) < scale.IdleAfter(loadsPlayed*scale.Cycle)+scale.Cycle/20 {
		reading := scale.At(r.now.Sub(noon))
		sample.Channels[0].Value = reading.Net
		if scale.HasFlag {
			sample.Stability = message.Moving
		}
		if scale.HasFlag && reading.Stable {
			sample.Stability = message.Stable
		}
		if change != nil {
			change(r, &sample.Channels[0].Value)
		}
		r.send(&sample)
		r.wait(time.Second / time.Duration(rate))
	}
	return r
}

func (j job) truth(scale physics.Scale) (weights []float64) {
	for number := range loadsPlayed {
		load := scale.Load(number)
		weight := load.Weight
		switch j.rule {
		case First:
			weight = load.First
		case Highest:
			weight = load.Highest
		}
		offset := scale.Offset(number)
		if j.rule == Average || j.rule == Conveyor {
			offset = 0
		}
		weights = append(weights, weight.Float()+offset)
	}
	return weights
}

// tolerance is wider where the answer is taken while the last swing dies away.
func (j job) tolerance(scale physics.Scale, rate int) float64 {
	steps := 0.0
	switch {
	case j.rule == Silo && !scale.HasFlag && rate == 1:
		steps = 5
	case j.rule == First && !scale.HasFlag:
		steps = 2
	case j.rule == Conveyor, j.rule == Average:
		steps = 1
	}
	return scale.Tolerance().Float() + steps*scale.Step.Float()
}

func TestTheSameLoadsAtEveryRate(t *testing.T) {
	eachScale(t, func(t *testing.T, j job, scale physics.Scale) {
		for _, rate := range j.rates {
			t.Run(fmt.Sprint(rate, "Hz"), func(t *testing.T) {
				playScale(t, j.rule, scale, rate, nil).expectWeights(j.tolerance(scale, rate), j.truth(scale)...)
			})
		}
	})
}

func TestTheSameLoadsInAnyUnitAndWithMoreDecimals(t *testing.T) {
	eachScale(t, func(t *testing.T, j job, scale physics.Scale) {
		want, _ := playScale(t, j.rule, scale, j.rates[0], nil).weights()
		for _, factor := range []message.Decimal{dec("1000"), dec("0.001"), dec("1.000")} {
			r := playScale(t, j.rule, scale, j.rates[0], func(_ *rig, value *message.Decimal) { *value = value.Mul(factor) })
			var scaled []float64
			for _, weight := range want {
				scaled = append(scaled, weight*factor.Float())
			}
			r.expectWeights(scale.Step.Mul(factor).Float(), scaled...)
		}
	})
}

func TestTheSameEventsInABurstAndAcrossRestarts(t *testing.T) {
	eachScale(t, func(t *testing.T, j job, scale physics.Scale) {
		scale.Flaws = physics.Flaws{Spikes: 0.005, Residue: 3, Vibration: float64(scale.Seed % 3)}
		// The sender pauses now and then, which lets the timer fire.
		play := func(change func(*rig)) []Outcome {
			random := rand.New(rand.NewPCG(scale.Seed, 2))
			return playScale(t, j.rule, scale, j.rates[len(j.rates)-1], func(r *rig, _ *message.Decimal) {
				change(r)
				if random.IntN(200) == 0 {
					r.wait(4 * time.Second)
				}
			}).outcomes
		}
		live := play(func(*rig) {})
		if restarted := play((*rig).restart); !reflect.DeepEqual(restarted, live) {
			t.Errorf("with a restart before each sample:\n%+v\nwant\n%+v", restarted, live)
		}
		burst := newRig(t, Settings{})
		burst.outcomes = play(func(r *rig) { r.isBurst = true })
		want, missed := (&rig{outcomes: live}).weights()
		if got, gotMissed := burst.weights(); !reflect.DeepEqual(got, want) || gotMissed != missed {
			t.Errorf("in a burst: %v and %d missed, want %v and %d", got, gotMissed, want, missed)
		}
	})
}

func TestTheFlawsOfRealLoadCells(t *testing.T) {
	for name, test := range map[string]struct {
		flaws physics.Flaws
		noise float64
		// steps is the error that the flaw may add.
		steps float64
	}{
		"spikes":    {flaws: physics.Flaws{Spikes: 0.002}, steps: 1},
		"creep":     {flaws: physics.Flaws{Creep: 4}, steps: 2},
		"residue":   {flaws: physics.Flaws{Residue: 4}, steps: 2},
		"vibration": {flaws: physics.Flaws{Vibration: 1.5}, steps: 5},
		"ringing":   {flaws: physics.Flaws{Ringing: 6}, steps: 2},
		"noise":     {noise: 4, steps: 1},
	} {
		t.Run(name, func(t *testing.T) {
			eachScale(t, func(t *testing.T, j job, scale physics.Scale) {
				scale.Flaws, scale.Noise = test.flaws, max(scale.Noise, test.noise)
				tolerance := j.tolerance(scale, j.rates[0]) + test.steps*scale.Step.Float()
				playScale(t, j.rule, scale, j.rates[0], nil).expectWeights(tolerance, j.truth(scale)...)
			})
		})
	}
}

// Any bytes are a run of samples and commands, and then a saved state.
func FuzzScale(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x01\x70\x01\x70\x01\x70\x41\x00\xf0\x05\xe3\x7f\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, rule := range []Rule{Highest, First, Average, Conveyor, Silo, Each} {
			r := newRig(t, Settings{Rule: rule})
			for i := 0; i+1 < min(len(data), 600); i += 2 {
				weight := fmt.Sprint(int8(data[i+1]), "e", []int{0, -2, -30, 200}[data[i]>>6])
				steps := []string{
					weight + " for 30ms", weight, weight + " moving", weight + " tare=" + weight, "null overload", "null fault",
					weight + "kg", weight + "lb", "every 2s, " + weight, "adjusting", "tared " + weight, "zeroed", "failed", "restart",
				}
				r.play(steps[int(data[i]&15)%len(steps)])
			}
			r.scale.Flush(r.call())
			for _, read := range []func(*compact.Codec){r.scale.Code, func(c *compact.Codec) { r.scale.ReadReleased(c, true, true) }} {
				reader := compact.Reader(data)
				read(&reader)
				if reader.Err() == nil {
					r.play("0, 50, 0")
				}
				r.scale = Scale{}
			}
		}
	})
}

func BenchmarkAdd(b *testing.B) {
	scale, rule := physics.Platform(1), &Settings{}
	samples := make([]message.Sample, 6000)
	for i := range samples {
		samples[i].Channels = []message.Channel{{Name: message.ChannelWeight, Unit: "kg", Value: scale.At(time.Duration(i) * 10 * ms).Net}}
	}
	var s Scale
	call, size := Call{Settings: rule, Time: noon, Stamp: noon, Emit: func(Outcome) {}}, 0
	for i := 0; b.Loop(); i++ {
		s.Add(&samples[i%len(samples)], 10*ms, false, call)
		if i < len(samples) {
			writer := compact.Writer(nil)
			s.Code(&writer)
			size += len(writer.Data())
		}
	}
	b.ReportMetric(math.Round(float64(size)/float64(len(samples))), "state-bytes")
}

package aggregate

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func TestAggregateHasExactFigures(t *testing.T) {
	r := newRig(t, Settings{Weighing: Weighing{Rule: RuleNone}})
	for _, fields := range []string{"weight=null t=null", "weight=2.50kg t=null", "weight=1.50kg", "weight=4.4lb"} {
		r.repeat(fields, time.Second, time.Second)
	}
	r.wait(2 * time.Minute)
	expectJSON(t, all[message.Aggregate](r), `[{"start":"2027-01-02T12:00:00.000Z","end":"2027-01-02T12:01:00.000Z","channels":{`+
		`"t":{"count":0,"missing":2,"sum":0,"min":null,"max":null,"mean":null,"stddev":null,"first":null,"last":null},`+
		`"weight":{"count":2,"missing":1,"sum":4.00,"min":1.50,"max":2.50,"mean":2,"stddev":0.5,`+
		`"first":{"value":2.50,"time":"2027-01-02T12:00:01.000Z"},"last":{"value":1.50,"time":"2027-01-02T12:00:02.000Z"},"unit":"kg"},`+
		`"weight@lb":{"count":1,"sum":4.4,"min":4.4,"max":4.4,"mean":4.4,"stddev":0,`+
		`"first":{"value":4.4,"time":"2027-01-02T12:00:03.000Z"},"last":{"value":4.4,"time":"2027-01-02T12:00:03.000Z"},"unit":"lb"}}}]`)
}

func TestStandardDeviationIsSound(t *testing.T) {
	for values, want := range map[string]float64{
		"9007199254740993 9007199254740995":    1,
		"1000000000.0000001 999999999.9999999": 1e-7,
		"0.30000000000000004 1.2e-30":          0.15,
		"1.2e-30 3.2e-30":                      1e-30,
	} {
		r := newRig(t, Settings{})
		for value := range strings.FieldsSeq(values) {
			r.hold("value="+value, 10*time.Second)
		}
		r.device.Flush(r.now, r.emit)
		if got := *all[message.Aggregate](r)[0].Channels["value"].StdDev; math.Abs(got-want) > want*1e-9 {
			t.Errorf("%s: %g, want %g", values, got, want)
		}
	}
}

func TestHugeValuesStillEncode(t *testing.T) {
	r := newRig(t, Settings{})
	r.weigh("9e299 -9e299 0 9e299 1e-399 0")
	r.device.Flush(r.now, r.emit)
	r.expectCounts("weight", "0s 300")
}

func TestAMinuteIsSentWhenTheDevicesTimePassesItsEnd(t *testing.T) {
	for _, skew := range []time.Duration{0, -time.Hour, 4 * time.Minute} {
		r := newRig(t, Settings{})
		r.skew = skew
		r.repeat("v=1", 100*ms, time.Minute)
		r.expectCounts("v")
		r.say("v=1")
		r.expectCounts("v", fmt.Sprint(skew, " 600"))
	}
}

func TestAQuietDevicesMinuteIsSentWithinTenSeconds(t *testing.T) {
	r := newRig(t, Settings{})
	r.say("v=1")
	r.wait(time.Minute)
	r.expectCounts("v")
	r.wait(9 * time.Second)
	r.expectCounts("v", "0s 1")
	r.send(sample(noon.Add(time.Second), "v=1"), sample(noon.Add(2*time.Second), "v=1"))
	r.wait(9 * time.Second)
	r.expectCounts("v", "0s 1", "0s 2")
}

func TestAMinuteStaysOneMessageAcrossARestartOrStall(t *testing.T) {
	for name, interrupt := range map[string]func(*rig){
		"restart": func(r *rig) { r.restart(20 * time.Second) },
		"stall": func(r *rig) {
			r.now = message.Instant{Wall: r.now.Wall.Add(20 * time.Second), Mono: r.now.Mono + 20*time.Second}
			r.device.Excuse(r.now)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Settings{})
			r.repeat("v=1", 100*ms, 55*time.Second)
			interrupt(r)
			r.wait(4 * time.Second)
			for at := noon.Add(55 * time.Second); at < r.now.Wall; at = at.Add(100 * ms) {
				r.send(sample(at, "v=1"))
			}
			r.expectCounts("v", "0s 600")
			r.expectPresence("connected")
		})
	}
}

func TestNewWindowLengthLosesNoSample(t *testing.T) {
	r := newRig(t, Settings{})
	r.repeat("v=1", time.Second, 30*time.Second)
	r.device.Configure(Settings{Window: 20 * time.Second})
	r.repeat("v=1", time.Second, 51*time.Second)
	r.expectCounts("v", "0s 60", "1m0s 20")
}

func TestChannelLimitRefusesTheWholeMessage(t *testing.T) {
	r := newRig(t, Settings{MaxChannels: 3})
	r.say("a=1 b=1")
	if err := r.device.Admits([]message.Sample{sample(noon, "c=1"), sample(noon, "a=1 c=1")}); err != nil {
		t.Error(err)
	}
	err := r.device.Admits([]message.Sample{sample(noon, "c=1"), sample(noon, "d=1")})
	if err == nil || !strings.Contains(err.Error(), `"d"`) || !strings.Contains(err.Error(), "max_channels") {
		t.Errorf("got %v", err)
	}
	if r.device.Admits([]message.Sample{{Labels: make([]message.Label, maxLabels+1)}}) == nil {
		t.Error("any number of labels is admitted")
	}
	r.device.Disconnected("gone", r.now, r.emit)
	r.say("x=1 y=1 z=1")
}

func TestEndlessUnitsAndLabelsKeepTheStateBounded(t *testing.T) {
	r := newRig(t, Settings{MaxChannels: 8})
	for i := range 2000 {
		s := sample(noon, fmt.Sprintf("weight=%d label%d:x", min(i, 1)*900, i))
		s.Channels[0].Unit = fmt.Sprint("unit", i)
		r.send(s)
	}
	if size := len(r.device.AppendState(nil)); size > 4000 {
		t.Errorf("%d bytes", size)
	}
}

func TestAJumpPastTheEndSendsTheWindowUnlessItWasAStray(t *testing.T) {
	r := newRig(t, Settings{})
	r.hold("v=1", time.Second)
	r.send(sample(noon.Add(61*time.Second), "v=1"))
	r.repeat("v=1", time.Second, 5*time.Second)
	r.expectCounts("v")
	r.send(sample(noon.Add(65*time.Second), "v=1"))
	r.wait(3*time.Second + tickRate)
	r.expectCounts("v", "0s 105")
}

func TestChannelsOfEarlierWindowsMakeRoomForNewOnes(t *testing.T) {
	r := newRig(t, Settings{MaxChannels: 3})
	r.say("a=1 b=1 c=1")
	r.restart(time.Minute)
	r.say("a=2")
	r.say("d=1")
	r.say("b=2")
	if r.device.Admits([]message.Sample{sample(r.now.Wall, "c=2")}) == nil {
		t.Error("a fourth channel was admitted to one window")
	}
	expectJSON(t, r.device.State(r.now).Values, `{"a":2,"b":2,"d":1}`)
}

func TestAWideDeviceMaySendItsChannelsInAnyOrder(t *testing.T) {
	r, random := newRig(t, Settings{MaxChannels: 100}), rand.New(rand.NewPCG(1, 1))
	for minute := range 3 {
		for range 3 {
			for _, number := range random.Perm(100) {
				r.say(fmt.Sprintf("c%d=%d", 50*minute+number, 50*minute+number))
			}
			r.restart(0)
		}
		r.wait(time.Minute + time.Second)
		r.device.Excuse(r.now)
	}
	r.device.Flush(r.now, r.emit)
	for _, part := range all[message.Aggregate](r) {
		for name, channel := range part.Channels {
			if len(part.Channels) != 100 || channel.Count != 3 || name != "c"+channel.Min.String() || name != "c"+channel.Max.String() {
				t.Fatalf("of %d channels, %s has %+v", len(part.Channels), name, channel)
			}
		}
	}
	r.expectCounts("c120", "0s 0", "1m0s 3", "2m0s 3")
}

// BenchmarkWideDevice sends one of 1,000 channels in each sample, as a subscription to a PLC does.
func BenchmarkWideDevice(b *testing.B) {
	device, now := NewDevice(Settings{MaxChannels: 1000}), message.Instant{Wall: noon}
	var samples []message.Sample
	for _, number := range rand.New(rand.NewPCG(1, 1)).Perm(100_000) {
		samples = append(samples, sample(0, fmt.Sprintf("channel%04d=1", number%1000)))
	}
	for i := 0; b.Loop(); i++ {
		now.Wall, now.Mono = now.Wall.Add(ms/5), now.Mono+ms/5
		next := samples[i%len(samples):][:1]
		next[0].Time = now.Wall
		_ = device.Admits(next)
		device.Add(&next[0], now, func(message.Fact) {})
	}
}

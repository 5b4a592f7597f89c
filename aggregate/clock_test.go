package aggregate

import (
	"fmt"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// pulse is a scale that has a load on for the second half of every two seconds.
func pulse(at message.Time, weight string) message.Sample {
	if time.Duration(at)%(2*time.Second) < time.Second {
		weight = "0.00"
	}
	s := sample(at, "weight="+weight)
	s.Stability = message.Stable
	return s
}

func (r *rig) pulseFor(length time.Duration) {
	for range length / (50 * ms) {
		r.send(pulse(r.deviceTime(), "5.00"))
		r.wait(50 * ms)
	}
}

func (r *rig) expectWeighings(net string, want int) {
	r.Helper()
	got := 0
	for _, weighing := range all[message.WeightMeasured](r) {
		if weighing.Net.String() == net {
			got++
		}
	}
	if missed := len(all[message.WeighingMissed](r)); got != want || missed > 0 {
		r.Errorf("%d weighings of %s and %d missed, want %d", got, net, missed, want)
	}
}

func (r *rig) liveTimes() (times []message.Time) {
	for _, fact := range r.facts {
		if fact.Data.Type() == message.TypeLiveValue {
			times = append(times, fact.Time)
		}
	}
	return times
}

// expectRisingLive checks that no live value is older than one before it, and gives their number.
func (r *rig) expectRisingLive() int {
	r.Helper()
	times := r.liveTimes()
	for i := 1; i < len(times); i++ {
		if times[i] <= times[i-1] {
			r.Errorf("the live value of %s came after that of %s", times[i], times[i-1])
			break
		}
	}
	return len(times)
}

func (r *rig) countsByMinute() map[time.Duration][]uint64 {
	counts := map[time.Duration][]uint64{}
	for _, part := range all[message.Aggregate](r) {
		counts[part.Start.Sub(noon)] = append(counts[part.Start.Sub(noon)], part.Channels["weight"].Count)
	}
	return counts
}

func TestOneStrayTimeDisturbsNothing(t *testing.T) {
	for _, off := range []time.Duration{-72 * time.Hour, -time.Minute, -5 * time.Second, 2 * time.Second, 40 * time.Second, 290 * time.Second} {
		t.Run(off.String(), func(t *testing.T) {
			r := newRig(t, Settings{})
			r.pulseFor(29500 * ms)
			stray := pulse(r.now.Wall, "5.00")
			stray.Time = stray.Time.Add(off)
			r.send(stray)
			r.pulseFor(330500*ms + 100*ms)

			want := map[time.Duration][]uint64{}
			for minute := range time.Duration(6) {
				want[minute*time.Minute] = []uint64{1200}
			}
			if minute := floor(stray.Time, time.Minute).Sub(noon); minute < 0 {
				want[minute] = []uint64{1}
			} else {
				want[minute][0]++
			}
			if got := r.countsByMinute(); fmt.Sprint(got) != fmt.Sprint(want) {
				t.Errorf("got %v, want %v", got, want)
			}
			r.expectWeighings("5.00", 180)
			r.expectPresence("connected")
			if count := r.expectRisingLive(); count != 360 {
				t.Errorf("%d live values", count)
			}
		})
	}
}

func TestAStrayFirstSampleDoesNotShutOutTheRest(t *testing.T) {
	r := newRig(t, Settings{})
	r.send(pulse(noon.Add(4*time.Minute), "5.00"))
	r.pulseFor(61 * time.Second)
	r.expectCounts("weight", "0s 1200")
	r.expectWeighings("5.00", 30)
	if count := len(r.liveTimes()); count != 61 {
		t.Errorf("%d live values", count)
	}
}

func TestADeviceClockThatStepsForGood(t *testing.T) {
	for _, step := range [][2]time.Duration{
		{0, -time.Hour}, {0, -4 * time.Second}, {0, 4 * time.Minute}, {4 * time.Minute, 0}, {-time.Hour, 0},
	} {
		for _, into := range []time.Duration{500 * ms, 1050 * ms, 1500 * ms, 1950 * ms} {
			t.Run(fmt.Sprint(step, into), func(t *testing.T) {
				r := newRig(t, Settings{})
				r.skew = step[0]
				r.pulseFor(20*time.Second + into)
				r.skew = step[1]
				r.pulseFor(120*time.Second - into + 500*ms)
				r.expectWeighings("5.00", 70)
				r.expectPresence("connected")
				times := r.liveTimes()
				if age := r.deviceTime().Sub(times[len(times)-1]); len(times) < 136 || age.Abs() > time.Second {
					t.Errorf("%d live values, the last %s old", len(times), age)
				}
				r.wait(6 * time.Minute)
				var total uint64
				for minute, parts := range r.countsByMinute() {
					if total += parts[0]; len(parts) > 1 {
						t.Errorf("minute %s came in parts: %v", minute, parts)
					}
				}
				if total != 2810 {
					t.Errorf("%d samples", total)
				}
			})
		}
	}
}

func TestReplayOfThreeDays(t *testing.T) {
	const stored, spacing = 72 * time.Hour, 10 * time.Second
	for _, mode := range []string{"alone", "after a current sample", "between current samples", "ahead of current samples"} {
		t.Run(mode, func(t *testing.T) {
			r := newRig(t, Settings{})
			if mode == "after a current sample" || mode == "between current samples" {
				r.pulseFor(100 * ms)
			}
			// Each minute has one load, and the replay takes 21.6 s.
			for i := range stored / spacing {
				r.send(pulse(noon.Add(-stored+i*spacing+i%6/3*time.Second), "7.00"))
				if len(r.device.windows) > 3 {
					t.Fatalf("%d open windows", len(r.device.windows))
				}
				if i%60 == 59 && (mode == "alone" || mode == "after a current sample") {
					r.wait(50 * ms)
				} else if i%60 == 59 {
					r.pulseFor(50 * ms)
				}
			}
			r.wait(2 * time.Minute)
			counts := r.countsByMinute()
			for minute := -stored; minute < 0; minute += time.Minute {
				if fmt.Sprint(counts[minute]) != "[6]" {
					t.Fatalf("minute %s has %v", minute, counts[minute])
				}
			}
			if count := r.expectRisingLive(); count > liveBurst+26 {
				t.Errorf("%d live values in 22 s", count)
			}
			if r.device.Flush(r.now, r.emit); mode == "between current samples" || mode == "ahead of current samples" {
				r.expectWeighings("5.00", 11)
			}
			r.expectWeighings("7.00", int(stored/time.Minute))
		})
	}
}

func TestScatteredTimesKeepFewWindowsOpen(t *testing.T) {
	r := newRig(t, Settings{})
	for i := range time.Duration(600) {
		r.say("weight=0")
		r.send(sample(noon.Add(-(i*37%600+1)*time.Minute), "weight=0"))
		if r.wait(10 * ms); len(r.device.windows) > maxOpenWindows {
			t.Fatalf("%d open windows", len(r.device.windows))
		}
	}
	r.wait(2 * time.Minute)
	if counts := r.countsByMinute(); len(counts) != 601 || fmt.Sprint(counts[0]) != "[600]" {
		t.Errorf("%d minutes, the current one with %v", len(counts), counts[0])
	}
}

func TestAGatewayClockThatIsUnsetOrStepped(t *testing.T) {
	const year = 365 * day
	r := newRig(t, Settings{})
	r.now.Wall = 0
	r.device.Heard(r.now, r.emit)
	for _, wall := range []message.Time{0, noon, noon.Add(5 * year), noon.Add(-3 * year)} {
		r.now.Wall = wall.Add(time.Duration(r.now.Wall) % (2 * time.Second))
		for range 190 {
			s := pulse(r.now.Wall, "5.00")
			s.OwnTime, s.TimeQuality = false, gatewayMoment(r.now).quality
			r.send(s)
			r.wait(50 * ms)
		}
	}
	r.expectWeighings("5.00", 18)
	r.expectPresence("connected")
	r.wait(2 * time.Minute)
	for _, fact := range r.facts {
		if fact.Time.Believable() != (fact.TimeQuality == "") {
			t.Errorf("%s at %s has quality %q", fact.Data.Type(), fact.Time, fact.TimeQuality)
		}
	}
	if counts := r.countsByMinute(); len(counts) != 4 || fmt.Sprint(counts[5*year]) != "[190]" {
		t.Errorf("minutes %v", counts)
	}
}

func TestARightDeviceOnAWrongGatewayGivesRightMinutes(t *testing.T) {
	r := newRig(t, Settings{})
	for _, wall := range []message.Time{0, noon.Add(9 * 365 * day), noon.Add(time.Minute), 0} {
		r.skew, r.now.Wall = noon.Add(r.now.Mono).Sub(wall), wall
		r.pulseFor(30 * time.Second)
	}
	r.wait(9 * time.Second)
	r.expectCounts("weight", "0s 1200", "1m0s 1200")
	r.expectWeighings("5.00", 59)
}

func TestAReplacedTimeFlagsItsMinuteAndClosesNothing(t *testing.T) {
	r := newRig(t, Settings{})
	r.skew = -200 * ms
	r.wait(200 * ms)
	r.pulseFor(59900 * ms)
	replaced := pulse(r.deviceTime(), "5.00")
	replaced.Time = r.now.Wall
	replaced.OwnTime, replaced.TimeQuality = false, message.TimeReplaced
	r.send(replaced)
	r.pulseFor(61 * time.Second)
	r.expectCounts("weight", "0s 1200", "1m0s 1201")
	for _, fact := range r.facts {
		isSecondMinute := fact.Data.Type() == message.TypeAggregate && fact.Time > noon
		if isSecondMinute != (fact.TimeQuality == message.TimeReplaced) {
			t.Errorf("%s at %s has quality %q", fact.Data.Type(), fact.Time, fact.TimeQuality)
		}
	}
}

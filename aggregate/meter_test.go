package aggregate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// read sends a meter's readings at an interval, with a restart after each. "4*7" is seven readings
// of 4, and "+72h" is a gap.
func (r *rig) read(readings string, interval time.Duration) {
	for field := range strings.FieldsSeq(readings) {
		if gap, err := time.ParseDuration(field); err == nil && field[0] == '+' {
			r.restart(gap)
			continue
		}
		reading, times, _ := strings.Cut(field+"*1", "*")
		for range dec(strings.TrimSuffix(times, "*1")).Coef {
			r.say("e=" + reading)
			r.restart(0)
			r.wait(interval)
		}
	}
	r.wait(5 * time.Minute)
}

func (r *rig) consumed() (total message.Decimal, byMinute map[time.Duration]message.Decimal) {
	byMinute = map[time.Duration]message.Decimal{}
	for _, part := range all[message.Aggregate](r) {
		consumed, minute := *part.Channels["e"].Consumption, part.Start.Sub(noon)
		total, byMinute[minute] = total.Add(consumed), byMinute[minute].Add(consumed)
	}
	return total, byMinute
}

func metered(rollover string) Settings {
	return Settings{Counters: []Counter{{Channel: "e", Rollover: dec(rollover)}}}
}

func TestAMetersStepIsBookedOnlyIfItIsBorneOut(t *testing.T) {
	for name, test := range map[string]struct{ readings, consumed, reports string }{
		"spike":                   {"5000.0 5000.1 4294967.2 5000.2 5000.3", "0.3", "spike 4294967.2 x1"},
		"small spike":             {"5000.0 5000.1 5030.0 5000.2 5000.3", "0.3", "spike 5030.0 x1"},
		"dip":                     {"5000.0 5000.1 12.3 5000.2 5000.3", "0.3", "dip 12.3 x1"},
		"negative":                {"5000.0 5000.1 -1 5000.2", "0.2", "dip -1 x1"},
		"a few zeros":             {"5000.0 5000.1 0*3 5000.2", "0.2", "zero 0 x3"},
		"a long boot":             {"5000.0 5000.1 0*40 5000.2", "0.2", "zero 0 x40"},
		"a stuck error code":      {"5000.0 5000.1 4294967.2*40 5000.2", "0.2", "spike 4294967.2 x40"},
		"a flipped bit":           {"5000.0 5000.1 11553.8 11553.9 11554.0 5000.5", "0.5", "spike 11553.8 x3"},
		"a dip that counts":       {"5000.0 5000.1 12.3 12.4 12.5 5000.5", "0.5", "dip 12.3 x3"},
		"spike, then zero":        {"5000.0 5000.1 4294967.2 0 5000.2", "0.2", "spike 4294967.2 x1|zero 0 x1"},
		"spike at the end":        {"5000.0 5000.1 4294967.2", "0.1", ""},
		"spike first":             {"4294967.2 5000.0 5000.1 5000.2", "0.2", "spike 4294967.2 x1"},
		"spikes first":            {"4294967.2*3 5000.0 5000.1 5000.2", "0.2", "spike 4294967.2 x3"},
		"spike second":            {"5000.0 4294967.2 5000.1 5000.2", "0.2", "spike 4294967.2 x1"},
		"zero first":              {"0 5000.0 5000.1 5000.2", "0.2", "zero 0 x1"},
		"zeros first":             {"0*10 5000.0 5000.1 5000.2", "0.2", "zero 0 x10"},
		"dip first":               {"12.3 5000.0 5000.1 5000.2", "0.2", "dip 12.3 x1"},
		"zero first, then idle":   {"0 5000.0*10", "0", ""},
		"flipped bit second":      {"5000.0 11553.7 11553.8 11553.9 5000.4 5000.5", "0.5", "spike 11553.7 x3"},
		"new meter":               {"0 50.000 100.000 150.000", "150", ""},
		"two readings":            {"100.0 101.5", "1.5", ""},
		"reset":                   {"5000.0 5000.1 0.1 0.2 0.3", "0.4", ""},
		"reset during a gap":      {"5000.0 5000.1 +1h 12.3 12.4 12.5", "12.6", ""},
		"reset to zero":           {"5000.0 5000.1 0*9 0.3", "0.4", ""},
		"reset at the start":      {"30000 5 10", "10", ""},
		"reset each day":          {"0 10 20 30 0 10 20 30 40 0 10", "80", ""},
		"spike after a reset":     {"5000.0 5000.1 0.1 4294967.2 0.2 0.3 0.4 0.5 0.6 0.7", "0.8", "dip 0.1 x1|spike 4294967.2 x1"},
		"a long dip that counts":  {"5000.0 5000.1 0.0 0.1 0.2 0.3 0.4 0.5 0.6 5000.8 5000.9", "0.9", ""},
		"long gap":                {"5000.0 5000.1 +720h 29000.0", "24000", ""},
		"long gap at the start":   {"5000.0 +720h 29000.0 29000.1", "24000.1", ""},
		"gap with no times":       {"5000.0 5000.1 29000.0 29000.1", "24000.1", ""},
		"gap, then idle":          {"5000.0 5000.1 9000.0*6", "4000", ""},
		"a machine starts":        {"5000.0 5000.1 5050.1 5100.1 5150.1 5200.1 5250.1 5300.1 5350.1", "350.1", ""},
		"waver":                   {"5000.5 5000.4*9 5000.7", "0.2", ""},
		"set back":                {"5000 5001 4800 4801 4803 4804", "5", ""},
		"rollover 65536":          {"65500 65530 10 20", "56", ""},
		"reset, not over 65536":   {"29990 30000 5 9", "19", ""},
		"zero near the top 65536": {"64990 65000 0 65010", "20", "zero 0 x1"},
	} {
		for _, interval := range []time.Duration{time.Second, time.Minute} {
			t.Run(fmt.Sprint(name, " ", interval), func(t *testing.T) {
				r := newRig(t, metered("0"))
				if strings.HasSuffix(name, "65536") {
					r = newRig(t, metered("65536"))
				}
				r.read(test.readings, interval)
				if total, _ := r.consumed(); total.Cmp(dec(test.consumed)) != 0 {
					t.Errorf("consumed %s, want %s", total, test.consumed)
				}
				r.expect(strings.FieldsFunc(test.reports, func(char rune) bool { return char == '|' })...)
			})
		}
	}
}

func TestAHeldStepIsBookedInItsOwnMinute(t *testing.T) {
	r := newRig(t, metered("0"))
	r.read("900 901 4 9 20 20 21 22 23", time.Minute)
	r.send(sample(noon.Add(-time.Hour), "e=1"))
	r.wait(time.Minute)
	_, byMinute := r.consumed()
	if got, want := fmt.Sprint(byMinute), "map[-1h0m0s:0 0s:0 1m0s:1 2m0s:4 3m0s:5 4m0s:11 5m0s:0 6m0s:1 7m0s:1 8m0s:1]"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

// The meter's load changes by up to a thousandfold, and one reading in ten starts a glitch.
// Amid the first readings, glitches may cost a few small steps: no total is believed yet.
func TestGlitchesNeverAddToWhatAMeterBooks(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 1))
		r := newRig(t, metered("0"))
		start := 1_000_000 + random.Int64N(1e8)
		total, pace := start, int64(10)
		var sent []string
		startsBadly := false
		send := func(coef int64) {
			sent = append(sent, message.Decimal{Coef: coef, Exp: -2}.String())
			r.repeat("e="+sent[len(sent)-1], time.Second, time.Second)
		}
		for i := range 150 {
			if random.IntN(10) == 0 && i < 140 && i != 1 {
				glitch := []int64{0, 1230, total / 2, total + 1<<24, 1<<32 - 1}[random.IntN(5)]
				startsBadly = startsBadly || i == 0
				for range 1 + random.IntN(4) {
					send(glitch)
				}
			}
			if random.IntN(30) == 0 && i > 5 {
				pace = []int64{0, 1, 10, 1000}[random.IntN(4)]
			}
			if i > 0 {
				total += pace + random.Int64N(pace+1)
			}
			send(total)
		}
		r.wait(2 * time.Minute)
		got, _ := r.consumed()
		lost := message.Decimal{Coef: total - start, Exp: -2}.Sub(got)
		if lost.Sign() < 0 || lost.Cmp(dec(map[bool]string{false: "0", true: "1"}[startsBadly])) > 0 {
			t.Errorf("seed %d: consumed %s, want %d hundredths, of %v", seed, got, total-start, sent)
		}
	}
}

func TestAMeterSaysWhatItCannotBook(t *testing.T) {
	r := newRig(t, metered("0"))
	r.say("energy=1")
	r.expectProblems(`meter_blind: watches the channel "e", and the device sends "energy"`)
	for _, reading := range slices.Concat([]string{"5000.0", "5000.1"}, slices.Repeat([]string{"4294967.2"}, 9)) {
		r.repeat("e="+reading, time.Second, time.Second)
	}
	r.expectProblems("meter_glitch: went from 5000.1 to 4294967.2")
	r.say("e=5000.2")
	r.expectProblems("meter_glitch: showed 4294967.2 beside 5000.1")
	r.wait(glitchMemory)
	r.expectProblems()
}

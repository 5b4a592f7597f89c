package weighing

import (
	"fmt"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Findings is what a scale's readings have shown. Weights are in Unit.
type Findings struct {
	Unit              string
	Step, Noise, Zero float64
	// Threshold is the reading above which a load begins, or a silo's least change.
	Threshold, Band float64
	Loaded          bool
	// Rest is the rest chosen so far for the present load, if any. It settled by the gateway's clock.
	Rest    *message.Decimal
	Settled message.Time
}

// Findings gives what was worked out, or set.
func (s *Scale) Findings(settings *Settings) Findings {
	w := s.present
	w.run = noRun
	w.measure(settings)
	threshold := w.zero.threshold(w.minLoad, settings)
	if settings.Rule == Silo {
		threshold = w.leastChange(settings)
	}
	found := Findings{
		Unit: w.unit, Step: w.step(settings), Noise: w.noise.level, Zero: w.zero.level,
		Threshold: threshold, Band: w.band(settings) / margin, Loaded: w.isLoaded,
	}
	best := s.present.bestSoFar(settings.Rule, w.division)
	if best.isRest && !settings.isDynamic() {
		found.Rest, found.Settled = &best.weight, best.settled
	}
	return found
}

// Explain says what a doubt means, and what to change.
func Explain(doubt string) string {
	return map[string]string{
		DoubtZero:       "the empty scale did not show 0: clean it and zero it",
		DoubtNotEmptied: "the load came before the last one had gone: let the scale return to zero in between",
		DoubtWasHigher:  "the load spent a second or more above this weight: let all of it come to rest, untouched",
		DoubtRestless:   "the load hardly rested: let it rest for longer, or shield the scale from vibration",
		DoubtBrief:      "the load was on too briefly to be sure: leave it on for longer, or send more readings a second",
		DoubtLong:       "the pass took half as long again as the one before, so two items may have touched: space them out",
		DoubtGradual:    "the change added up from small ones, which may be drift: set weighing.min_load to the least real change",
	}[doubt]
}

// Problem is a reason why a scale gives no weighings, or wrong ones. Text says what to change.
type Problem struct{ Code, Text string }

// ProblemNeverEmpty is the code of a scale whose weight changes, but that was never seen empty.
const ProblemNeverEmpty = "never_empty"

// health counts the signs that the settings do not fit the scale.
type health struct {
	wasEmpty, lacksWeight bool
	// changes counts those before the scale was first empty. The others count since the last weighing.
	changes, moves, misses uint8
	advice                 string
	// repeats rises with each result that repeats the last at once, and falls with each other one.
	repeats uint8
}

const enoughSigns = 4

func count(counter *uint8, happened bool) {
	if happened && *counter < 2*enoughSigns {
		*counter++
	}
}

func (h *health) countChange() { count(&h.changes, !h.wasEmpty) }

func (h *health) countWeighing() {
	h.moves, h.misses = 0, 0
	h.advice = ""
}

func (h *health) countRest(hasMovedUnseen bool) {
	h.countChange()
	count(&h.moves, hasMovedUnseen)
}

func (h *health) countMiss(advice string) {
	count(&h.misses, true)
	h.advice = advice
}

func (h *health) countResult(isRepeat bool) {
	h.countWeighing()
	count(&h.repeats, isRepeat)
	if !isRepeat && h.repeats > 0 {
		h.repeats--
	}
}

// Problems lists what is wrong now.
func (s *Scale) Problems(settings *Settings) (problems []Problem) {
	const otherRules = "set weighing.rule: silo for a vessel, each for one result a pack, or none for a plain measurement"
	w, h := &s.present, &s.present.health
	rule := settings.Rule
	add := func(applies bool, code, text string) {
		if applies && rule != None {
			problems = append(problems, Problem{code, text})
		}
	}
	findsLoads := settings.findsLoads()
	threshold := strings.TrimSpace(fmt.Sprintf("%.4g %s", s.Findings(settings).Threshold, w.unit))
	add(h.lacksWeight && !w.input.hasLast, "no_weight",
		"it sends gross and tare, but no weight or net: map one of its fields to weight in the route")
	add(findsLoads && !h.wasEmpty && h.changes >= enoughSigns, ProblemNeverEmpty,
		"its weight changes, but it has never been empty: zero the scale, or "+otherRules)
	add(findsLoads && w.isLoaded && w.load.length >= time.Hour && !w.load.isReported, "endless_load",
		"a load has been on for over an hour: empty and zero the scale, or "+otherRules)
	add(findsLoads && h.wasEmpty && h.moves >= enoughSigns, "no_weighings",
		"its weight moves, but never above "+threshold+", where a load begins: zero the scale, or lower weighing.min_load")
	add(h.misses >= enoughSigns-1, "missed_weighings", "its last loads gave no weight, because "+h.advice)
	add(rule == Each && h.repeats >= enoughSigns, "repeated_results",
		"it repeats each result, and every copy counts: set weighing.settle to longer than the time between copies")
	return problems
}

package recording

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// suggestion is settings that are being improved, with what they give.
type suggestion struct {
	file     io.ReadSeeker
	format   Format
	settings aggregate.Weighing
	result   *Result
	// reasons says why a key was changed.
	reasons map[string]string
	err     error
}

// Suggest writes settings to paste. Each change is tried on the recording, and kept only if it
// helps. result is what settings gave. A rule that settings names is kept.
func Suggest(out io.Writer, file io.ReadSeeker, format Format, settings aggregate.Weighing, result *Result) error {
	s := &suggestion{file: file, format: format, settings: settings, result: result, reasons: map[string]string{}}
	if result.hasFlag && result.tally().missed > 0 {
		s.try("ignore_flag", "the scale's flag misses loads that are at rest",
			func(w *aggregate.Weighing) { w.IgnoreFlag = new(true) },
			func(after *Result) bool {
				return after.tally().missed < result.tally().missed && after.tally().weighed > result.tally().weighed
			})
	}
	if settings.Rule == "" {
		s.tryRules()
	}
	s.tryMinLoad()
	if s.err != nil {
		return s.err
	}
	_, err := io.WriteString(out, s.yaml())
	return err
}

func (s *suggestion) try(key, reason string, change func(*aggregate.Weighing), isBetter func(*Result) bool) {
	if s.err != nil {
		return
	}
	settings := s.settings
	change(&settings)
	_, s.err = s.file.Seek(0, io.SeekStart)
	if s.err != nil {
		s.err = fmt.Errorf("--suggest reads the recording several times, so it must be a file: %w", s.err)
		return
	}
	var result *Result
	result, s.err = Weigh(s.file, s.format, settings)
	if s.err == nil && isBetter(result) {
		s.settings, s.result = settings, result
		s.reasons[key] = reason
	}
}

// tryRules keeps the first rule that helps.
func (s *suggestion) tryRules() {
	r, found := s.result, s.result.tally()
	try := func(applies bool, rule weighing.Rule, reason string, isBetter func(*Result) bool) {
		if applies && s.settings.Rule == "" {
			s.try("rule", reason, func(w *aggregate.Weighing) { w.Rule = rule }, isBetter)
		}
	}
	findsMore := func(after *Result) bool { return after.tally().weighed > found.weighed }
	isBelt := func(after *Result) bool {
		passes := after.tally()
		return passes.weighed >= max(found.weighed, 3, 4*passes.missed) && after.curve.loaded() < time.Duration(passes.weighed)*time.Second
	}
	isSlow := r.end.Sub(r.start) >= time.Duration(r.samples)*time.Second/2
	isNeverEmpty := slices.ContainsFunc(r.Problems, func(p message.Problem) bool { return p.Code == weighing.ProblemNeverEmpty })
	try(isNeverEmpty && r.hasFlag && isSlow, weighing.Each, "the scale sends only results", findsMore)
	try(!isSlow, weighing.Conveyor, "loads pass in under a second", isBelt)
	try(2*(found.missed+found.doubted) > found.weighed+found.missed, weighing.Average, "most loads do not come to rest", func(after *Result) bool {
		return !isNeverEmpty && after.tally().weighed >= max(found.weighed, 1) && after.tally().missed <= found.missed
	})
	try(isNeverEmpty || found.weighed == 0, weighing.Silo, "the weight moves in steps, and does not return to zero", func(after *Result) bool {
		return findsMore(after) && (isNeverEmpty || found.missed == 0)
	})
}

// tryMinLoad puts the least load well clear of both the noise and the lightest load.
func (s *suggestion) tryMinLoad() {
	found, f := s.result.tally(), s.result.Findings
	least := roundDown(found.lightest / 4)
	if found.weighed == 0 || !s.settings.MinLoad.Value.IsZero() || least.Float() <= f.Threshold {
		return
	}
	s.try("min_load", "at most a quarter of the lightest load here; lower it if lighter ones occur",
		func(w *aggregate.Weighing) {
			w.MinLoad = message.Quantity{Value: least}
			if message.CheckMassUnit(f.Unit) == nil {
				w.MinLoad.Unit = f.Unit
			}
		},
		func(result *Result) bool {
			after := result.tally()
			return after.weighed == found.weighed && after.missed <= found.missed && after.doubted <= found.doubted
		})
}

// roundDown gives the largest of 1, 2 or 5 times a power of ten that is at most value.
func roundDown(value float64) message.Decimal {
	exp := math.Floor(math.Log10(max(value, 1e-12)))
	round := message.Decimal{Coef: 5, Exp: int32(exp)}
	for round.Coef > 1 && round.Float() > value {
		round.Coef /= 2
	}
	return round
}

func (s *suggestion) yaml() string {
	var text strings.Builder
	fmt.Fprintf(&text, "\n# For the device's entry in the config. On this recording: %s.\nweighing:\n", s.result.tally())
	line := func(isSet bool, key, value string) {
		if isSet {
			fmt.Fprintln(&text, strings.TrimSuffix(fmt.Sprintf("  %s: %s  # %s", key, value, s.reasons[key]), "  # "))
		}
	}
	w := s.settings
	line(true, "rule", string(s.result.Rule))
	line(!w.Step.Value.IsZero(), "step", w.Step.String())
	line(!w.MinLoad.Value.IsZero(), "min_load", w.MinLoad.String())
	line(!w.Band.Value.IsZero(), "band", w.Band.String())
	line(w.Settle > 0, "settle", w.Settle.String())
	line(w.IgnoreFlag != nil && *w.IgnoreFlag, "ignore_flag", "true")
	return text.String()
}

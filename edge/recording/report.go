package recording

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
)

// event is a weighing, a miss, a change or a tare, in the terms that they have in common.
type event struct {
	kind, unit string
	// weight is the result, and level where on the curve it belongs.
	weight, level *message.Decimal
	isMiss        bool
	note, advice  string
	doubts        []string
}

func describe(data message.Data) event {
	switch e := data.(type) {
	case message.WeightMeasured:
		return event{kind: "weighed", unit: e.Unit, weight: &e.Net, level: &e.Net, note: e.Check, doubts: e.Doubts}
	case message.WeightChanged:
		note := fmt.Sprintf("from %s to %s", short(e.Before), short(e.After))
		return event{kind: "changed", unit: e.Unit, weight: &e.Difference, level: &e.After, note: note, doubts: e.Doubts}
	case message.WeighingMissed:
		missed := event{kind: "missed", unit: e.Unit, level: e.Peak, isMiss: true, note: e.Reason, advice: e.Advice}
		if e.Peak != nil {
			missed.note += ", peak " + withUnit(short(*e.Peak), e.Unit)
		}
		return missed
	case message.ScaleTared:
		if e.Tare != nil {
			return event{kind: "tared", note: withUnit(e.Tare.String(), e.Unit)}
		}
	}
	return event{kind: "tared"}
}

// short keeps a display's digits, and cuts those of a binary float to seven.
func short(value message.Decimal) string {
	if value.Abs().Coef < 1e9 {
		return value.String()
	}
	return figure(value.Float(), 7)
}

// significant rounds a number to some significant digits.
func significant(value float64, digits int) float64 {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', digits, 64), 64) // It was just written.
	return rounded
}

// figure gives a number to some significant digits, without an exponent.
func figure(value float64, digits int) string {
	return strconv.FormatFloat(significant(value, digits)+0, 'f', -1, 64)
}

func withUnit(number, unit string) string { return strings.TrimSpace(number + " " + unit) }

func plural(count int, one, many string) string {
	if count == 1 {
		return "1 " + one
	}
	return fmt.Sprint(count, " ", many)
}

func (t tally) String() string {
	return fmt.Sprintf("%s, %d with doubts, and %s", plural(t.weighed, "weighing", "weighings"), t.doubted, plural(t.missed, "miss", "misses"))
}

// when gives a time as the file has it: the time of day, or seconds.
func (r *Result) when(at message.Time) string {
	if r.source.hasClock {
		return at.Std().Format("15:04:05.000")
	}
	return fmt.Sprintf("%.2f s", at.Sub(r.start).Seconds())
}

// rowsAtOnce bounds what the table holds back in order to line its columns up.
const rowsAtOnce = 2000

// Print writes the result for people.
func (r *Result) Print(out io.Writer) error {
	table := printable.NewTable(out)
	var hints []string
	hint := func(text string) {
		if !slices.Contains(hints, text) {
			hints = append(hints, text)
		}
	}
	for i, fact := range r.Events {
		e, weight := describe(fact.Data), "-"
		if e.weight != nil {
			weight = withUnit(short(*e.weight), e.unit)
		}
		if len(e.doubts) > 0 {
			e.note = strings.TrimPrefix(e.note+", doubts: "+strings.Join(e.doubts, ", "), ", ")
		}
		table.Row(r.when(fact.Time), e.kind, weight, e.note)
		for _, doubt := range e.doubts {
			hint(fmt.Sprintf("Doubt %q: %s.", doubt, weighing.Explain(doubt)))
		}
		if e.isMiss {
			hint("Missed: " + e.advice + ".")
		}
		if (i+1)%rowsAtOnce == 0 {
			err := table.Flush()
			if err != nil {
				return err
			}
		}
	}
	if len(r.Events) > 0 {
		table.Row()
	}
	r.printFindings(table)
	for _, problem := range r.Problems {
		hint("Problem: " + problem.Text + " " + problem.NextStep)
	}
	if r.Findings.Loaded {
		hint("A load is still on when the recording ends, so it is not counted.")
	}
	if len(hints) > 0 {
		table.Row()
	}
	for _, text := range hints {
		table.Row(text)
	}
	return table.Flush()
}

func (r *Result) printFindings(table printable.Table) {
	f := r.Findings
	// A figure far below the step or the noise means nothing.
	place := math.Pow10(int(math.Floor(math.Log10(max(f.Step, f.Noise, 1e-12)))) - 1)
	weight := func(value float64) string { return withUnit(figure(math.Round(value/place)*place, 9), f.Unit) }
	table.Row("read", fmt.Sprintf("%s over %s; %s", plural(r.samples, "sample", "samples"), r.end.Sub(r.start).Round(time.Millisecond), r.source.description))
	table.Row("rule", r.Rule)
	if f.Step > 0 {
		table.Row("step", withUnit(figure(f.Step, 4), f.Unit))
		table.Row("noise", weight(f.Noise))
		table.Row("band", weight(f.Band))
		if r.Rule == weighing.Silo {
			table.Row("least change", weight(f.Threshold))
		} else {
			table.Row("zero", weight(f.Zero))
			table.Row("a load begins", "above "+weight(f.Threshold))
		}
	}
	if f.Rest != nil {
		table.Row("resting at", withUnit(short(*f.Rest), f.Unit))
	}
	table.Row("found", r.tally())
}

// PrintJSON writes a line for each event, with the seconds since the first sample, and a last line
// with what was worked out.
func (r *Result) PrintJSON(out io.Writer) error {
	lines := json.NewEncoder(out)
	for _, fact := range r.Events {
		err := lines.Encode(struct {
			Seconds float64      `json:"seconds"`
			Type    message.Type `json:"type"`
			Data    message.Data `json:"data"`
		}{fact.Time.Sub(r.start).Seconds(), fact.Data.Type(), fact.Data})
		if err != nil {
			return err
		}
	}
	f := r.Findings
	return lines.Encode(struct {
		Type      string            `json:"type"`
		Samples   int               `json:"samples"`
		Rule      weighing.Rule     `json:"rule"`
		Unit      string            `json:"unit,omitempty"`
		Step      float64           `json:"step"`
		Noise     float64           `json:"noise"`
		Zero      float64           `json:"zero"`
		Threshold float64           `json:"threshold"`
		Loaded    bool              `json:"loaded"`
		Problems  []message.Problem `json:"problems,omitempty"`
	}{"FINDINGS", r.samples, r.Rule, f.Unit, f.Step, f.Noise, f.Zero, significant(f.Threshold, 5), f.Loaded, r.Problems})
}

package weighing

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

const ms = time.Millisecond

var (
	noon = message.TimeOf(time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC))
	dec  = message.MustDecimal
)

// rig runs a scale in virtual time.
type rig struct {
	testing.TB
	scale    Scale
	settings Settings
	// flag is the stability of samples that name none.
	flag      message.Stability
	now, last message.Time
	isLate    bool
	// isBurst is set if the samples arrive at once, so that no timer fires between them.
	isBurst  bool
	outcomes []Outcome
}

func newRig(t testing.TB, settings Settings) *rig {
	return &rig{TB: t, settings: settings, flag: message.Stable, now: noon, last: noon}
}

func (r *rig) call() Call {
	return Call{Settings: &r.settings, Time: r.now, Stamp: r.now, Emit: func(outcome Outcome) {
		_, err := json.Marshal(outcome.Data)
		if err != nil {
			r.Fatalf("%+v cannot be encoded: %v", outcome.Data, err)
		}
		r.outcomes = append(r.outcomes, outcome)
	}}
}

func (r *rig) send(sample *message.Sample) {
	r.scale.Add(sample, r.now.Sub(r.last), r.isLate, r.call())
	r.last = r.now
}

func (r *rig) wait(length time.Duration) {
	r.now = r.now.Add(length)
	silence, isDue := r.scale.Due()
	if isDue && !r.isBurst && r.now.Sub(r.last) >= silence {
		r.scale.Tick(r.call())
	}
}

// say sends a weight, and further fields such as "tare=1.5kg", "lot:a", "moving" or "overload".
func (r *rig) say(fields string) {
	sample := message.Sample{Stability: r.flag}
	for field := range strings.FieldsSeq("weight=" + fields) {
		name, text, isChannel := strings.Cut(field, "=")
		label, value, isLabel := strings.Cut(field, ":")
		switch {
		case text == "none":
		case text == "null":
			sample.Channels = append(sample.Channels, message.Channel{Name: name, Missing: true})
		case isChannel:
			number := strings.TrimRight(text, "bgkl")
			sample.Channels = append(sample.Channels, message.Channel{Name: name, Value: dec(number), Unit: text[len(number):]})
		case isLabel:
			sample.Labels = append(sample.Labels, message.Label{Name: label, Value: value})
		case field == "moving":
			sample.Stability = message.Moving
		case field == "printed":
			sample.Printed = true
		default:
			sample.Condition = message.Condition(field)
		}
	}
	r.send(&sample)
}

// play runs steps separated by commas. A step is a call on the scale, "every 100ms" to set the
// rate, or the fields to send for half a second, or "for" another time.
func (r *rig) play(script string) {
	interval := 10 * ms
	for step := range strings.SplitSeq(script, ", ") {
		verb, argument, _ := strings.Cut(step, " ")
		switch verb {
		case "every":
			interval, _ = time.ParseDuration(argument)
		case "adjusting":
			r.scale.Adjusting()
		case "tared", "notified":
			event := message.ScaleTared{Command: map[string]string{"tared": "c"}[verb]}
			if argument != "" {
				event.Tare = new(dec(argument))
			}
			r.scale.Tared(event, r.call())
		case "zeroed":
			r.scale.Zeroed(message.ScaleZeroed{}, r.call())
		case "failed":
			r.scale.AdjustmentFailed(r.call())
		case "restart":
			r.restart()
		default:
			fields, text, _ := strings.Cut(step, " for ")
			length, _ := time.ParseDuration(text)
			if text == "" {
				length = 500 * ms
			}
			for range max(length/interval, 1) {
				r.say(fields)
				r.wait(interval)
			}
		}
	}
}

func (r *rig) state() []byte {
	writer := compact.Writer(nil)
	r.scale.Code(&writer)
	return writer.Data()
}

func (r *rig) restart() {
	reader := compact.Reader(r.state())
	r.scale = Scale{}
	r.scale.Code(&reader)
	if reader.Err() != nil || len(reader.Data()) > 0 {
		r.Fatalf("reading the state back: %v, with %d bytes left", reader.Err(), len(reader.Data()))
	}
}

// expect compares the events so far, in short form and separated by "|".
func (r *rig) expect(want string) {
	r.Helper()
	var got []string
	for _, outcome := range r.outcomes {
		got = append(got, brief(outcome.Data))
	}
	if strings.Join(got, "|") != want {
		r.Errorf("events %q, want %q", strings.Join(got, "|"), want)
	}
}

func (r *rig) expectProblems(want ...string) {
	r.Helper()
	var got []string
	for _, problem := range r.scale.Problems(&r.settings) {
		got = append(got, problem.Code)
	}
	if !slices.Equal(got, want) {
		r.Errorf("problems %q, want %q", got, want)
	}
}

func brief(data message.Data) string {
	withDoubts := func(text string, doubts []string) string {
		return strings.Join(append([]string{text}, doubts...), " ?")
	}
	switch event := data.(type) {
	case message.WeightMeasured:
		return withDoubts(event.Net.String()+event.Unit, event.Doubts)
	case message.WeighingMissed:
		return "missed: " + event.Reason
	case message.WeightChanged:
		return withDoubts(fmt.Sprint(event.Before, " to ", event.After, " by ", event.Difference), event.Doubts)
	case message.ScaleTared:
		return strings.TrimSpace(fmt.Sprint("tared ", event.Tare, " ", event.Command))
	}
	return "zeroed"
}

// weights lists what was weighed, or what a silo changed to, and counts the misses.
func (r *rig) weights() (weights []float64, missed int) {
	for _, outcome := range r.outcomes {
		switch event := outcome.Data.(type) {
		case message.WeightMeasured:
			weights = append(weights, event.Net.Float())
		case message.WeightChanged:
			weights = append(weights, event.After.Float())
		case message.WeighingMissed:
			missed++
		}
	}
	return weights, missed
}

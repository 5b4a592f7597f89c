package status

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Weigher is what the weigher sees on a scale's curve. Its weights are in the terms that the scale shows.
type Weigher struct {
	Zero *float64 `json:"zero,omitempty"`
	// Threshold is the reading above which a load begins. A silo has neither it nor a Zero.
	Threshold *float64 `json:"threshold,omitempty"`
	// Band is how far a reading may lie from a rest, and still belong to it.
	Band float64 `json:"band"`
	// Rest is the one chosen so far for the present load. Settled tells it from the next.
	Rest    *message.Decimal `json:"rest,omitempty"`
	Settled message.Time     `json:"settled,omitempty"`
	// Text says the same in words.
	Text string `json:"text"`
}

// weigherOf gives nil while the weigher knows nothing of the scale.
func weigherOf(found *weighing.Findings, rule weighing.Rule) *Weigher {
	if found == nil || found.Step <= 0 || rule == weighing.None {
		return nil
	}
	places := max(int(math.Ceil(-math.Log10(found.Step)-1e-9)), 0)
	weight := func(value float64) string {
		if math.Abs(value) < math.Pow10(-places)/2 {
			value = 0 // It would print as -0.
		}
		return strings.TrimSpace(strconv.FormatFloat(value, 'f', places, 64) + " " + found.Unit)
	}
	view := &Weigher{Band: found.Band, Rest: found.Rest, Settled: found.Settled}
	view.Text = fmt.Sprintf("The weigher sees steps of %s and noise of %s. ", weight(found.Step), weight(found.Noise))
	switch rule {
	case weighing.Silo:
		view.Text += fmt.Sprintf("A change of %s or more between two rests is reported.", weight(found.Threshold))
	case weighing.Each, weighing.Print:
		view.Text += "It takes each result that the scale sends."
	default:
		view.Zero, view.Threshold = new(found.Zero), new(found.Threshold)
		view.Text += fmt.Sprintf("Zero is at %s, a load begins above %s, and a rest stays within %s.",
			weight(found.Zero), weight(found.Threshold), weight(found.Band))
	}
	return view
}

// adviceOn says what to change for doubts that are joined by commas.
func adviceOn(doubts string) string {
	var advice []string
	for doubt := range strings.SplitSeq(doubts, ", ") {
		if explained := weighing.Explain(doubt); explained != "" {
			advice = append(advice, explained)
		}
	}
	return strings.Join(advice, "; ")
}

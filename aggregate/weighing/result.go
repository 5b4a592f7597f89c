package weighing

import (
	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// addResult takes a sample for a weighing that the scale has done itself.
func (w *weigher) addResult(sample *message.Sample, r *reading, c *Call) {
	s, in := c.Settings, &w.input
	w.hasPrinted = w.hasPrinted || sample.Printed
	if !sample.Printed && (w.hasPrinted || s.Rule == Print) {
		return
	}
	isSame := in.hasLast && r.shown == in.last.shown && sample.Condition == "" && in.last.flag != message.Moving
	sinceLast := c.Time.Sub(in.time).Abs()
	in.last, in.hasLast = *r, true
	in.time = c.Time
	missed := message.WeighingMissed{Reason: string(sample.Condition), Unit: w.unit, Advice: adviceFault}
	switch {
	case sample.Condition == message.Overload:
		missed.Advice = adviceOverload
		c.reportNow(missed)
	case sample.Condition != "":
		c.reportNow(missed)
	case r.value == 0, !s.MinLoad.IsZero() && r.shown.Cmp(s.MinLoad) <= 0, isSame && sinceLast < s.Settle:
	case r.flag == message.Moving:
		missed.Reason, missed.Advice = ReasonNeverStable, adviceUnflagged
		missed.Peak = new(r.shown)
		w.health.countMiss(missed.Advice)
		c.reportNow(missed)
	default:
		result := load{labels: sample.Labels, tare: w.tare.value, hasTare: w.tare.isKnown, first: r.shown, last: r.shown, hasRested: true}
		c.reportNow(result.measured(answer{net: new(r.shown)}, w.unit))
		w.health.countResult(isSame && sinceLast <= transient)
	}
}

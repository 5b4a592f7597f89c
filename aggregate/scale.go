package aggregate

import (
	"maps"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate/internal/stored"
	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/message/compact"
)

// scaleRule runs the weigher, lets the other rules add to what it finds, and reports that.
type scaleRule struct {
	ruleDefaults
	// scale is nil until the device shows that it is one.
	scale    *scale
	unit     string
	cadence  cadence
	gaps     gaps
	holdback holdback
}

type scale struct {
	weighing.Scale
	// settings are in the unit that the scale shows, once isConverted.
	settings    weighing.Settings
	isConverted bool
	// emit is made once, so that a sample allocates nothing.
	emit func(weighing.Outcome)
	// stamp is that of the call under way.
	stamp message.Time
}

// outcome is something that the weigher found, with what the rules add to it.
type outcome struct {
	weighing.Outcome
	// ended is when it was found, by the gateway's clock.
	ended        message.Time
	order, check string
	labels       []message.Label
	doubts       []string
}

// isLoad is false for a tare or zero.
func (o *outcome) isLoad() bool {
	return o.Data.Type() != message.TypeScaleTared && o.Data.Type() != message.TypeScaleZeroed
}

// labelsOver lays the outcome's labels over the scale's own.
func (o *outcome) labelsOver(own map[string]string) map[string]string {
	if own == nil {
		return message.LabelMap(o.labels)
	}
	maps.Copy(own, message.LabelMap(o.labels))
	return own
}

// Weighing is what the weigher has worked out. ok is false for a device that is no scale.
func (d *Device) Weighing() (findings weighing.Findings, ok bool) {
	r := ruleOf[*scaleRule](d)
	if r.isBlank() {
		return findings, false
	}
	return r.scale.Findings(r.settings(d)), true
}

// Adjusting says that a tare or zero command is about to be sent. Until Tared, Zeroed or
// AdjustmentFailed, a load that ends is held back, since its drop may be the command's doing.
func (d *Device) Adjusting() { need(&ruleOf[*scaleRule](d).scale).Adjusting() }

// Tared reports that a tare was set, preset or cleared. A cleared tare should be given as 0.
func (d *Device) Tared(event message.ScaleTared, now message.Instant, emit Emit) {
	d.adjust(now, emit, func(s *weighing.Scale, c weighing.Call) { s.Tared(event, c) })
}

// Zeroed reports that the scale was set to zero.
func (d *Device) Zeroed(event message.ScaleZeroed, now message.Instant, emit Emit) {
	d.adjust(now, emit, func(s *weighing.Scale, c weighing.Call) { s.Zeroed(event, c) })
}

// AdjustmentFailed says that the command was refused or got no answer.
func (d *Device) AdjustmentFailed(now message.Instant, emit Emit) {
	d.adjust(now, emit, (*weighing.Scale).AdjustmentFailed)
}

func (d *Device) adjust(now message.Instant, emit Emit, tell func(*weighing.Scale, weighing.Call)) {
	r := ruleOf[*scaleRule](d)
	c := d.begin(now, emit)
	r.release(c)
	tell(&need(&r.scale).Scale, r.call(now.Wall, now.Wall, c))
	d.reschedule()
}

func (r *scaleRule) configure(*Settings) {
	if r.scale != nil {
		r.scale.isConverted = false
	}
}

func (r *scaleRule) settings(d *Device) *weighing.Settings {
	if !r.scale.isConverted {
		r.scale.settings, r.scale.isConverted = d.settings.Weighing.In(r.unit), true
	}
	return &r.scale.settings
}

// call prepares a call of the weigher at a time, which is stamp by the gateway's clock.
func (r *scaleRule) call(t, stamp message.Time, c *call) weighing.Call {
	if r.scale.emit == nil {
		r.scale.emit = func(found weighing.Outcome) { r.report(found, c) }
	}
	r.scale.stamp = stamp
	return weighing.Call{Settings: r.settings(c.Device), Time: t, Stamp: stamp, Emit: r.scale.emit}
}

// callAtLast prepares a call of the weigher as of a timeline's last sample.
func (r *scaleRule) callAtLast(last mark, c *call) weighing.Call {
	stamp := c.clock.stamp(&message.Sample{Time: last.time, OwnTime: last.own}, c.presence.seen.Wall)
	return r.call(last.time, stamp, c)
}

func (r *scaleRule) add(s *message.Sample, c *call) {
	weight := weighing.Channel(s)
	if r.scale == nil {
		if weight == nil && s.Condition == "" && s.Find(message.ChannelGross) == nil {
			return
		}
		r.scale = new(scale)
	}
	if weight != nil && weight.Unit != r.unit && weight.Unit != "" {
		r.unit, r.scale.isConverted = weight.Unit, false
	}
	r.take(s, c)
}

func (r *scaleRule) report(found weighing.Outcome, c *call) {
	out := &outcome{Outcome: found, ended: r.scale.stamp}
	if measured, is := found.Data.(message.WeightMeasured); is {
		out.check = c.settings.Weighing.Limits.check(&measured)
	}
	for _, active := range c.rules {
		active.weighed(out, c)
	}
	at := moment{time: found.Time, quality: c.at.quality, isLate: found.Late}
	if found.Time != c.at.time && !found.Late {
		at.quality = c.live.quality
	}
	switch data := found.Data.(type) {
	case message.WeightMeasured:
		data.Order, data.Check = out.order, out.check
		data.Labels, data.Doubts = out.labelsOver(data.Labels), append(data.Doubts, out.doubts...)
		c.windows.addWeighing(at, &data.Net, data.Unit, c)
		c.report(at, data)
	case message.WeighingMissed:
		data.Order, data.Labels = out.order, out.labelsOver(data.Labels)
		c.windows.addWeighing(at, nil, data.Unit, c)
		c.report(at, data)
	case message.WeightChanged:
		data.Order = out.order
		data.Labels, data.Doubts = out.labelsOver(data.Labels), append(data.Doubts, out.doubts...)
		c.report(at, data)
	default:
		c.report(at, data)
	}
}

func (r *scaleRule) isLoaded() bool { return r.scale != nil && r.scale.Loaded() }

// pending gives the moment at which a load settled that is still to be reported.
func (r *scaleRule) pending() (settled message.Time, ok bool) {
	if r.scale == nil {
		return 0, false
	}
	return r.scale.Pending()
}

// due counts samples without a weight as silence.
func (r *scaleRule) due(c *call) time.Duration {
	if r.scale == nil {
		return never
	}
	if r.holdback.isHolding() {
		return c.afterSilence(holdbackPatience)
	}
	silence, ok := r.scale.Due()
	if !ok {
		return never
	}
	return c.afterSilence(max(silence-r.cadence.skipped, 0))
}

func (r *scaleRule) tick(c *call) {
	r.release(c)
	if c.now.Mono >= r.due(c) {
		r.scale.Tick(r.callAtLast(c.clock.present, c))
	}
}

func (r *scaleRule) endPast(c *call) {
	if r.scale != nil && c.clock.past.count > 0 {
		r.scale.EndPast(r.callAtLast(c.clock.past.last, c))
	}
}

// flush reports a load that is still on, and forgets the scale.
func (r *scaleRule) flush(c *call) {
	if r.scale != nil {
		r.release(c)
		r.scale.Flush(r.callAtLast(c.clock.present, c))
	}
}

func (r *scaleRule) problems(c *call) (problems []message.Problem) {
	if r.isBlank() {
		return nil
	}
	for _, problem := range r.scale.Problems(r.settings(c.Device)) {
		what, advice, hasAdvice := strings.Cut(problem.Text, ": ")
		if !hasAdvice {
			advice = "see the advice in its WEIGHING_MISSED events"
		}
		problems = append(problems, message.Problem{Code: problem.Code, Text: sentence(what), NextStep: sentence(advice)})
	}
	w := &c.settings.Weighing
	weight := message.Channel{Name: message.ChannelWeight, Unit: r.unit}
	return append(problems, unitProblems(&weight, &w.Step, &w.MinLoad, &w.Band, w.Limits.Under, w.Limits.Over)...)
}

// sentence gives words, which start with an ASCII letter, a capital and a full stop.
func sentence(words string) string {
	if words == "" {
		return ""
	}
	return strings.ToUpper(words[:1]) + words[1:] + "."
}

func (r *scaleRule) isBlank() bool { return r.scale == nil || r.scale.IsBlank() }

func (r *scaleRule) code(c *compact.Codec, _ message.Time) {
	stored.Name(c, &r.unit)
	r.cadence.code(c)
	need(&r.scale).Code(c)
	r.codeInput(c)
}

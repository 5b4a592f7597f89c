package recording

import (
	"bufio"
	"fmt"
	"html"
	"io"
	"math"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/aggregate/weighing"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/util/printable"
)

// maxSpans is several for each pixel, so that the drawing bears zooming in.
const maxSpans = 8192

// curve is the recording in a bounded number of spans. When it is full, neighbours are joined.
type curve struct {
	spans []span
	// Each span has 2^joins samples, and the last one count so far.
	joins, count int
}

// span keeps the extremes of some samples, and the weigher's view at the first.
type span struct {
	at                         time.Duration
	low, high, zero, threshold float64
	isLoaded                   bool
	// settled is when the rest chosen so far did, or 0.
	settled message.Time
}

func (c *curve) add(at time.Duration, weight *message.Channel, device *aggregate.Device) {
	if weight.Missing {
		return
	}
	value := weight.Value.Float()
	if len(c.spans) > 0 && c.count < 1<<c.joins {
		last := &c.spans[len(c.spans)-1]
		last.low, last.high = min(last.low, value), max(last.high, value)
		c.count++
		return
	}
	if len(c.spans) == maxSpans {
		for i := range maxSpans / 2 {
			first, second := c.spans[2*i], c.spans[2*i+1]
			first.low, first.high = min(first.low, second.low), max(first.high, second.high)
			c.spans[i] = first
		}
		c.spans = c.spans[:maxSpans/2]
		c.joins++
	}
	f, _ := device.Weighing()
	c.spans, c.count = append(c.spans, span{at, value, value, f.Zero, f.Threshold, f.Loaded, f.Settled}), 1
}

// loaded is about how long loads were on in all.
func (c *curve) loaded() (total time.Duration) {
	for i := 1; i < len(c.spans); i++ {
		if c.spans[i-1].isLoaded {
			total += c.spans[i].at - c.spans[i-1].at
		}
	}
	return total
}

// The drawing's size, and the edges of its plot.
const (
	width, height            = 1200, 520
	left, right, top, bottom = 80.0, 1180.0, 70.0, 470.0
)

const svgStart = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12">
<style>path{fill:none}.grid{stroke:#e3e3e3}.curve{stroke:#1f3b57}.zero{stroke:#888}.threshold{stroke:#888;stroke-dasharray:5 4}
.load{fill:#e2eefa}.weighed{fill:#1a7f37}.doubted{fill:#b25e00}.missed{fill:#cf222e}
.label{text-anchor:middle;paint-order:stroke;stroke:#fff;stroke-width:3px}</style>
<rect width="100%%" height="100%%" fill="#fff"/>
`

// plot maps seconds and weights to the drawing.
type plot struct {
	out               *bufio.Writer
	length, low, high float64
}

func (p *plot) x(at time.Duration) float64 { return left + (right-left)*at.Seconds()/p.length }
func (p *plot) y(weight float64) float64 {
	return max(top, min(bottom, bottom-(bottom-top)*(weight-p.low)/(p.high-p.low)))
}

func escape(text string) string { return html.EscapeString(printable.Text(text)) }

// WriteSVG draws the curve with its loads, weighings and misses.
func (r *Result) WriteSVG(out io.Writer, title string) error {
	p := plot{out: bufio.NewWriter(out), length: max(r.end.Sub(r.start).Seconds(), 1e-3)}
	p.low, p.high = r.weightRange()
	fmt.Fprintf(p.out, svgStart, width, height)
	fmt.Fprintf(p.out, `<text x="%g" y="24" font-size="16">%s: %s (rule %s)</text>`+"\n", left, escape(title), r.tally(), r.Rule)
	fmt.Fprintf(p.out, `<text x="%g" y="46" fill="#555"><tspan class="weighed">● weighed</tspan><tspan dx="14" class="doubted">● with doubts</tspan>`+
		`<tspan dx="14" class="missed">● missed</tspan><tspan dx="14">Shaded: a load is on. Grey: the zero. Dashed: where a load begins.</tspan></text>`+"\n", left)
	spans := r.curve.spans
	for from := 0; from < len(spans); from++ {
		to := from
		for to < len(spans)-1 && spans[to].isLoaded {
			to++
		}
		if to > from {
			fmt.Fprintf(p.out, `<rect class="load" x="%.1f" y="%g" width="%.1f" height="%g"/>`, p.x(spans[from].at), top, p.x(spans[to].at)-p.x(spans[from].at), bottom-top)
		}
		from = to
	}
	p.axes(r.Findings.Unit)
	if r.Rule != weighing.Silo {
		p.line("zero", spans, func(s span) (float64, float64) { return s.zero, s.zero })
		p.line("threshold", spans, func(s span) (float64, float64) { return s.threshold, s.threshold })
	}
	p.line("curve", spans, func(s span) (float64, float64) { return s.low, s.high })
	r.drawEvents(&p)
	fmt.Fprintln(p.out, "</svg>")
	return p.out.Flush()
}

// weightRange leaves out lone spikes, which would flatten all else.
func (r *Result) weightRange() (low, high float64) {
	s := r.curve.spans
	if len(s) == 0 {
		return 0, 1
	}
	low, high = s[0].low, s[0].high
	for i := 1; i < len(s); i++ {
		low, high = min(low, max(s[i-1].low, s[i].low)), max(high, min(s[i-1].high, s[i].high))
	}
	for _, fact := range r.Events {
		e := describe(fact.Data)
		if e.weight != nil {
			low, high = min(low, e.level.Float()), max(high, e.level.Float())
		}
	}
	span := max(high-low, r.Findings.Step, math.Abs(high)*1e-6, 1e-9)
	return low - span/20, high + span/8
}

func (p *plot) axes(unit string) {
	step := roundDown((p.high - p.low) / 5).Float()
	for i := math.Ceil(p.low / step); i*step <= p.high; i++ {
		fmt.Fprintf(p.out, `<path class="grid" d="M%g %.1fH%g"/><text x="%g" y="%.1f" text-anchor="end">%s</text>`+"\n",
			left, p.y(i*step), right, left-6, p.y(i*step)+4, figure(i*step, 9))
	}
	step = roundDown(p.length / 8).Float()
	for i := 0.0; i*step <= p.length; i++ {
		x := p.x(time.Duration(i * step * 1e9))
		fmt.Fprintf(p.out, `<path class="grid" d="M%.1f %gV%g"/><text x="%.1[1]f" y="%[4]g" text-anchor="middle">%s</text>`+"\n", x, top, bottom, bottom+18, figure(i*step, 9))
	}
	fmt.Fprintf(p.out, `<text x="%g" y="%g" text-anchor="end">%s</text><text x="%g" y="%g" text-anchor="end">seconds</text>`+"\n", left-6, top-10, escape(unit), right, bottom+38)
}

func (p *plot) line(class string, spans []span, extremes func(span) (low, high float64)) {
	fmt.Fprintf(p.out, `<path class="%s" d="`, class)
	command := "M"
	for _, s := range spans {
		low, high := extremes(s)
		fmt.Fprintf(p.out, "%s%.2f %.1f", command, p.x(s.at), p.y(low))
		if high > low {
			fmt.Fprintf(p.out, "V%.1f", p.y(high))
		}
		command = "L"
	}
	fmt.Fprintln(p.out, `"/>`)
}

// restOf gives the moment at which the load that was on at a time reached its chosen rest, if it did.
func (r *Result) restOf(at time.Duration) time.Duration {
	after := sort.Search(len(r.curve.spans), func(i int) bool { return r.curve.spans[i].at > at })
	if after == 0 || r.curve.spans[after-1].settled == 0 {
		return at
	}
	return r.curve.spans[after-1].settled.Sub(r.start)
}

// drawEvents marks each event, and labels those that have room.
func (r *Result) drawEvents(p *plot) {
	const letterWidth = 7
	var free [2]float64 // where each of two rows of labels has room again
	for _, fact := range r.Events {
		e := describe(fact.Data)
		class, label := "tared", e.kind
		switch {
		case e.isMiss:
			class = "missed"
		case len(e.doubts) > 0:
			class, label = "doubted", short(*e.weight)+"?"
		case e.weight != nil:
			class, label = "weighed", short(*e.weight)
		}
		x, y := p.x(r.restOf(fact.Time.Sub(r.start))), top+20
		if e.level != nil {
			y = p.y(e.level.Float())
		}
		details := fmt.Sprint(r.when(fact.Time), ": ", label, " ", e.note, " ", e.doubts)
		fmt.Fprintf(p.out, `<circle class="%s" cx="%.1f" cy="%.1f" r="4"><title>%s</title></circle>`+"\n", class, x, y, escape(strings.TrimSuffix(details, " []")))
		half := float64(len(label)) * letterWidth / 2
		x = min(x, width-half)
		row := slices.IndexFunc(free[:], func(from float64) bool { return x-half >= from })
		if row >= 0 {
			fmt.Fprintf(p.out, `<text class="%s label" x="%.1f" y="%.1f">%s</text>`+"\n", class, x, y-9-13*float64(row), label)
			free[row] = x + half + letterWidth
		}
	}
}

package aggregate

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// scan has the device gate read something at a time.
func (r *rig) scan(at message.Time, fields string) {
	gate, s := NewDevice(Settings{}), sample(at, fields)
	gate.Add(&s, r.now, func(message.Fact) {})
	r.device.OfferLabels("gate", gate, &s, r.now)
}

func TestALabelGoesToOneLoadOnly(t *testing.T) {
	// A script has weights, each shown for half a second, reads, and waits.
	for name, test := range map[string]struct{ settings, script, want string }{
		"before":               {"labels_from: gate", "0.00 code:A 0.00 5.00 0.00 6.00 0.00", "map[code:A] map[]"},
		"during":               {"labels_from: gate", "0.00 5.00 code:A 5.00 0.00 6.00 0.00", "map[code:A] map[]"},
		"each its own":         {"labels_from: gate", "0.00 code:A 5.00 0.00 code:B 6.00 0.00", "map[code:A] map[code:B]"},
		"before any sample":    {"labels_from: gate", "code:A 0.00 5.00 0.00", "map[code:A]"},
		"too early":            {"labels_from: {device: gate, before: 10s}", "0.00 code:A 11s 0.00 5.00 0.00", "map[]"},
		"a long load":          {"labels_from: {device: gate, before: 2s}", "0.00 code:A 5.00 5.00 5.00 5.00 5.00 5.00 0.00", "map[code:A]"},
		"read again":           {"labels_from: gate", "0.00 code:A 0.00 code:B 5.00 0.00 6.00 0.00", "map[code:B][several labels] map[]"},
		"the next truck waits": {"labels_from: gate", "0.00 code:A 5.00 code:B 5.00 0.00 6.00 0.00", "map[code:A][several labels] map[]"},
		"a tag that lingers":   {"labels_from: gate", "0.00 code:A 5.00 code:A 0.00 code:A 0.00 6.00 0.00", "map[code:A] map[]"},
		"a tag that waits":     {"labels_from: {device: gate, before: 5s}", "0.00 code:A 4s code:A 4s code:A 0.00 5.00 0.00", "map[code:A]"},
		"the same truck again": {"labels_from: gate", "0.00 code:A 5.00 0.00 9s 0.00 code:A 6.00 0.00", "map[code:A] map[code:A]"},
		"the same product":     {"labels_from: {device: gate, repeat: 0s}", "0.00 code:A 5.00 0.00 code:A 6.00 0.00", "map[code:A] map[code:A]"},
		"after first":          {"rule: first, labels_from: gate", "0.00 5.00 5.00 code:A 5.00 0.00 6.00 0.00", "map[] map[]"},
		"first":                {"rule: first, labels_from: gate", "0.00 code:A 5.00 0.00 code:B 6.00 0.00", "map[code:A] map[code:B]"},
		"a miss uses it up":    {"labels_from: gate", "0.00 code:A overload overload 0.00 6.00 0.00", "map[code:A] map[]"},
		"one field":            {"labels_from: {device: gate, field: tag, as: truck}", "0.00 tag=4711 ssid:x 5.00 0.00", "map[truck:4711]"},
		"a printed result":     {"rule: each, labels_from: gate", "code:A 1s printed printed", "map[code:A] map[]"},
		"another reader":       {"labels_from: door", "0.00 code:A 5.00 0.00", "map[]"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, parse(t, "weighing: {"+test.settings+"}"))
			for step := range strings.FieldsSeq(test.script) {
				switch wait, err := time.ParseDuration(step); {
				case err == nil:
					r.wait(wait)
				case strings.ContainsAny(step, ":="):
					r.scan(r.now.Wall, step)
				case step == "overload":
					r.hold("weight=0 overload", 500*ms)
				case step == "printed":
					r.repeat("weight=5.00 printed", time.Second, time.Second)
				default:
					r.weigh(step)
				}
				r.restart(0)
			}
			var got []string
			for _, fact := range r.facts {
				switch data := fact.Data.(type) {
				case message.WeightMeasured:
					got = append(got, strings.TrimSuffix(fmt.Sprintf("%v%v", data.Labels, data.Doubts), "[]"))
				case message.WeighingMissed:
					got = append(got, fmt.Sprint(data.Labels))
				}
			}
			if strings.Join(got, " ") != test.want {
				t.Errorf("got %v, want %s", got, test.want)
			}
		})
	}
}

func TestLabelsGoByTimeNotByArrival(t *testing.T) {
	r := newRig(t, parse(t, "weighing: {labels_from: gate}"))
	// The scale is away while two trucks pass, and then sends what it stored.
	for _, code := range []string{"code:A", "code:B"} {
		r.scan(r.now.Wall, code)
		r.wait(10 * time.Second)
	}
	r.burst("0.00 5.00 0.00", from(noon))
	r.burst("0.00 6.00 0.00", from(noon.Add(10*time.Second)))
	r.wait(holdbackPatience + tickRate)
	// A read that comes after its load has gone must not go to the next.
	r.scan(noon.Add(11*time.Second), "code:C")
	r.weigh("0.00 7.00 0.00")
	var got []string
	for _, weighing := range all[message.WeightMeasured](r) {
		got = append(got, weighing.Labels["code"])
	}
	expectJSON(t, got, `["A","B",""]`)
}

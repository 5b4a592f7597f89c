package aggregate

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

func TestOrdersSumTheirWeighingsAcrossARestart(t *testing.T) {
	r := newRig(t, Settings{})
	r.weigh("0.00kg 1.00kg 0.00kg")
	if r.device.CompleteOrder("", "", r.now, r.emit) == nil {
		t.Error("completed no order")
	}
	for _, order := range []string{"A", "B", "B"} {
		r.order(`{"order":"` + order + `"}`)
	}
	r.weigh("2.00kg 0.00kg 3.10kg")
	r.restart(2 * time.Second)
	r.weigh("0.00kg 0.00lb 4.00lb 0.00lb")
	if r.device.CompleteOrder("A", "", r.now, r.emit) == nil || r.device.CompleteOrder("B", "", r.now, r.emit) != nil {
		t.Error("only the running order can be completed")
	}
	done := all[message.ProductionCompleted](r)[1]
	expectJSON(t, done.OtherTotals, `{"lb":4.00}`)
	expectJSON(t, done.Min, "1.8143694800")
	r.weigh("5.00lb 0.00lb")
	r.expect("1.00kg", "started A", "completed A: 0 make 0", "started B", "2.00kg B", "3.10kg B", "4.00lb B",
		"completed B: 3 make 5.10kg", "5.00lb")
}

func TestAnOrderWithATargetGivesItsFigures(t *testing.T) {
	r := newRig(t, parse(t, "weighing: {rule: each, limits: {under: 1 kg}}"))
	r.order(`{"order":"A","target":500,"unit":"g","limits":{"under":485,"over":"0.51 kg"}}`)
	for _, fields := range []string{"0.502kg", "0.485kg", "0.484kg", "0.470kg", "0.469kg", "0.520kg", "0 overload"} {
		r.repeat("weight="+fields, time.Second, time.Second)
		r.restart(0)
	}
	r.complete()
	done := all[message.ProductionCompleted](r)[0]
	if math.Abs(*done.Mean-488.333333) > 1e-6 || math.Abs(*done.StdDev-19.643489) > 1e-6 {
		t.Errorf("mean %f, standard deviation %f", *done.Mean, *done.StdDev)
	}
	done.Mean, done.StdDev = nil, nil
	expectJSON(t, done, `{"order":"A","started":"2027-01-02T12:00:00.000Z","count":6,"total":2930,"unit":"g","missed":1,"min":469,"max":520,`+
		`"under":3,"over":1,"target":500,"giveaway":-70,"t1":485.0,"t2":470.0,"belowt1":3,"belowt2":1}`)
	r.say("weight=0.502kg")
	r.expect("started A", "0.502kg in A", "0.485kg in A", "0.484kg under A", "0.470kg under A", "0.469kg under A", "0.520kg over A",
		"missed: overload", "completed A: 6 make 2930g", "0.502kg under")
}

func TestTolerancesFollowTheDirectivesTable(t *testing.T) {
	for target, want := range map[string]string{
		"4.9 g": "", "5 g": "0.5", "33 g": "3.0", "50 g": "4.5", "75 g": "4.5", "100 g": "4.5", "125 g": "5.7", "200 g": "9", "250 g": "9",
		"301 g": "9.1", "500 g": "15", "0.75 kg": "0.015", "1 kg": "0.015", "2.5 kg": "0.0375", "10 kg": "0.15", "10.1 kg": "", "500": "",
	} {
		nominal := quantity(target)
		t1, t2, ok := tolerances(&nominal.Value, nominal.Unit)
		if ok != (want != "") || (ok && (nominal.Value.Sub(t1).Cmp(dec(want)) != 0 || t1.Sub(t2).Cmp(dec(want)) != 0)) {
			t.Errorf("%s: T1 %s and T2 %s, want an error of %q", target, t1, t2, want)
		}
	}
}

func TestAnOrderThatCannotBeMeantIsRefused(t *testing.T) {
	r := newRig(t, Settings{})
	r.order(`{"order":"A","target":500,"unit":"g"}`)
	r.order(`{"order":"A","target":500.0,"unit":"g"}`)
	for data, want := range map[string]string{
		`{}`:                                    "needs data",
		`{"order":"A","target":250,"unit":"g"}`: "already running",
		`{"order":"B","target":1,"unit":"ml"}`:  "not a unit of weight",
	} {
		order, _ := message.ParseOrder([]byte(data))
		if err := r.device.BeginOrder(order, "", r.now, r.emit); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v", data, err)
		}
	}
	r.expect("started A")
}

func TestALoadBelongsToTheOrderUnderWhichItSettled(t *testing.T) {
	for _, skew := range []time.Duration{0, -time.Hour, 4 * time.Minute} {
		r := newRig(t, Settings{})
		r.skew = skew
		r.hold("weight=0.00", 4*time.Second)
		r.order(`{"order":"A"}`)
		r.weigh("5.00 5.00")
		r.order(`{"order":"B"}`)
		r.restart(0)
		r.weigh("5.00 0.00 6.00")
		r.complete()
		r.hold("weight=6.00", time.Minute)
		r.hold("weight=0.00", 6*time.Second)
		if done := all[message.ProductionCompleted](r); len(done) != 3 || done[1].Revision != 0 || done[2].Revision != 1 {
			t.Errorf("reports %+v", done)
		}
		r.expect("started A", "started B", "5.00 A", "completed A: 1 make 5.00", "completed B: 0 make 0", "6.00 B", "completed B: 1 make 6.00")
	}
}

func TestStoredSamplesGetTheOrderOfTheirTime(t *testing.T) {
	for _, isPresentFirst := range []bool{false, true} {
		r := newRig(t, Settings{})
		r.weigh("0.00")
		r.wait(10 * time.Second)
		r.order(`{"order":"A"}`)
		r.wait(10 * time.Second)
		r.order(`{"order":"B"}`)
		r.restart(72 * time.Hour)
		if isPresentFirst {
			r.weigh("0.00")
		}
		for i, start := range []time.Duration{2, 12, 15, 22} {
			r.burst(fmt.Sprintf("0.00 %d.00 0.00", i+1), from(noon.Add(start*time.Second)))
		}
		r.wait(10 * time.Second)
		r.expect("started A", "completed A: 0 make 0", "started B", "1.00", "2.00 A", "3.00 A", "4.00 B", "completed A: 2 make 5.00")
	}
}

func TestAnOrderOutlastsAStepOfTheGatewaysClock(t *testing.T) {
	for _, step := range []time.Duration{-time.Hour, 24 * time.Hour} {
		r := newRig(t, Settings{})
		r.order(`{"order":"A"}`)
		r.burst("0.00", func(time.Duration) message.Time { return 0 })
		r.now.Wall = r.now.Wall.Add(step)
		r.burst("0.00 5.00 0.00", func(time.Duration) message.Time { return 0 })
		r.expect("started A", "5.00 A")
	}
}

func TestCompletedOrdersAreForgotten(t *testing.T) {
	r := newRig(t, Settings{})
	for i := range 100 {
		r.order(fmt.Sprintf(`{"order":%d}`, i))
	}
	if kept := len(ruleOf[*orderRule](r.device).orders); kept != maxOrders+1 {
		t.Errorf("%d orders are kept", kept)
	}
	r.repeat("weight=0.00", time.Minute, 2*orderMemory)
	if kept := len(ruleOf[*orderRule](r.device).orders); kept != 1 || r.device.Order() != "99" {
		t.Errorf("%d orders are kept", kept)
	}
}

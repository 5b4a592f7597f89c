package aggregate_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/aggregate"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/config"
	"github.com/weighbridge-io/weighbridge/firmware-sim/physics"
)

var morning = message.TimeOf(time.Date(2027, 1, 4, 6, 0, 0, 0, time.UTC))

// cooked is one device with a recipe's settings, in virtual time.
type cooked struct {
	*aggregate.Device
	now   message.Instant
	facts []message.Data
}

func cook(t *testing.T, recipe, id string) *cooked {
	t.Helper()
	cfg, err := config.Load("../configs/recipes/" + recipe + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	return &cooked{Device: aggregate.NewDevice(cfg.Roster().Settings(id, "")), now: message.Instant{Wall: morning}}
}

func (c *cooked) emit(fact message.Fact) { c.facts = append(c.facts, fact.Data) }

func (c *cooked) at(elapsed time.Duration) {
	c.now = message.Instant{Wall: morning.Add(elapsed), Mono: elapsed}
	c.Tick(c.now, c.emit)
}

func (c *cooked) add(s message.Sample) {
	s.Time = c.now.Wall
	c.Add(&s, c.now, c.emit)
}

// play runs ten loads. If there is a reader, it reads the number of every other load just before it.
func (c *cooked) play(scale physics.Scale, interval time.Duration, reader string) []physics.Load {
	end := scale.IdleAfter(scale.Load(9).End)
	loads, next := scale.Loads(end), 0
	for elapsed := time.Duration(0); elapsed <= end; elapsed += interval {
		c.at(elapsed)
		if reader != "" && next < len(loads) && elapsed+2*interval >= loads[next].Start {
			read := message.Sample{Time: c.now.Wall, Labels: []message.Label{{Name: "code", Value: fmt.Sprint(next)}}}
			c.OfferLabels(reader, aggregate.NewDevice(aggregate.Settings{}), &read, c.now)
			next += 2
		}
		reading := scale.At(elapsed)
		s := message.Sample{Channels: []message.Channel{{Name: message.ChannelWeight, Unit: scale.Unit, Value: reading.Net}}}
		if scale.HasFlag {
			s.Stability = map[bool]message.Stability{true: message.Stable, false: message.Moving}[reading.Stable]
		}
		c.add(s)
	}
	c.at(end + 5*time.Second)
	c.Flush(c.now, c.emit)
	return loads
}

func factsOf[T message.Data](c *cooked) (found []T) {
	for _, fact := range c.facts {
		if data, is := fact.(T); is {
			found = append(found, data)
		}
	}
	return found
}

func isNear(got, want, tolerance message.Decimal) bool {
	return got.Sub(want).Abs().Cmp(tolerance) <= 0
}

func TestScaleRecipesWeighEveryLoad(t *testing.T) {
	for _, test := range []struct {
		recipe, id, reader string
		scale              physics.Scale
		interval           time.Duration
	}{
		{"truck-scale", "bridge", "gate", physics.Truck(1), 100 * time.Millisecond},
		{"bench-scale", "bench", "scanner", physics.Platform(1), 50 * time.Millisecond},
		{"checkweigher", "line1", "", physics.Conveyor(1), 5 * time.Millisecond},
		{"filling", "filler", "", physics.Filling(1), 100 * time.Millisecond},
	} {
		t.Run(test.recipe, func(t *testing.T) {
			c := cook(t, test.recipe, test.id)
			loads := c.play(test.scale, test.interval, test.reader)
			weighings := factsOf[message.WeightMeasured](c)
			if missed := factsOf[message.WeighingMissed](c); len(weighings) != len(loads) || len(missed) > 0 {
				t.Fatalf("%d weighings of %d loads, and the misses %+v", len(weighings), len(loads), missed)
			}
			for i, got := range weighings {
				label := ""
				if test.reader != "" && i%2 == 0 {
					label = fmt.Sprint(i)
				}
				tolerance := test.scale.Tolerance().Add(test.scale.Step).Add(test.scale.Step)
				if !isNear(got.Net, loads[i].Weight, tolerance) || got.Labels["code"] != label || (got.Check != "") != (test.recipe == "filling") {
					t.Errorf("load %d of %s gave %+v", i, loads[i].Weight, got)
				}
			}
		})
	}
}

func TestSiloRecipeReportsEachChangeAndAddsThemUp(t *testing.T) {
	c, silo := cook(t, "silo", "silo1"), physics.Silo(1)
	loads := c.play(silo, 100*time.Millisecond, "")
	changes := factsOf[message.WeightChanged](c)
	if len(changes) != len(loads) {
		t.Fatalf("%d changes for %d loads", len(changes), len(loads))
	}
	var moved, booked message.Decimal
	for i, load := range loads {
		moved = moved.Add(load.Weight.Sub(load.Before).Abs())
		if !isNear(changes[i].After, load.Weight, message.MustDecimal("20")) {
			t.Errorf("a change to %s gave %+v", load.Weight, changes[i])
		}
	}
	for _, minute := range factsOf[message.Aggregate](c) {
		booked = booked.Add(*minute.Channels["weight"].Inflow).Add(*minute.Channels["weight"].Outflow)
	}
	if !isNear(booked, moved, moved.Mul(message.MustDecimal("0.005"))) {
		t.Errorf("%s went in and out, and %s was booked", moved, booked)
	}
}

func TestColdRoomRecipeForgivesADefrostButNotAFailure(t *testing.T) {
	c := cook(t, "cold-room", "cold1")
	changes := map[int]string{0: "4.0", 10: "11.0", 25: "4.5", 40: "12.0"}
	for minute := range 75 {
		c.at(time.Duration(minute) * time.Minute)
		if value, changed := changes[minute]; changed {
			c.add(message.Sample{Channels: []message.Channel{{Name: "temperature", Value: message.MustDecimal(value)}}})
		}
	}
	if raised := factsOf[message.AlarmRaised](c); len(raised) != 1 || raised[0].Since != morning.Add(40*time.Minute) {
		t.Errorf("raised %+v", raised)
	}
	if problems := c.Problems(c.now); len(problems) != 2 || problems[0].Code != "alarm_blind" {
		t.Errorf("after 35 minutes of silence: %+v", problems)
	}
}

func TestEnergyMeterRecipeBooksEachQuarter(t *testing.T) {
	c := cook(t, "energy-meter", "meter")
	for second := range int64(2701) {
		c.at(time.Duration(second) * time.Second)
		energy := message.Decimal{Coef: 5_000_000 + 30*second, Exp: -3}
		if second == 1000 {
			energy.Coef = 1<<32 - 1
		}
		c.add(message.Sample{Channels: []message.Channel{{Name: "power", Value: message.Decimal{Coef: 108}}, {Name: "energy", Unit: "kWh", Value: energy}}})
	}
	var got []string
	for _, quarter := range factsOf[message.Aggregate](c) {
		got = append(got, quarter.Channels["energy"].Consumption.String())
	}
	if fmt.Sprint(got) != "[26.970 27.000 27.000]" || len(factsOf[message.ReadingIgnored](c)) != 1 {
		t.Errorf("consumption %v", got)
	}
}

func TestTheManualShowsEachRecipeAsItIs(t *testing.T) {
	page, err := os.ReadFile("../docs/recipes.md")
	files, _ := filepath.Glob("../configs/recipes/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("no recipes: %v", err)
	}
	for _, file := range files {
		text, _ := os.ReadFile(file)
		if _, part, _ := strings.Cut(string(text), "\n\n"); part == "" || !strings.Contains(string(page), "```yaml\n"+part+"```") {
			t.Errorf("docs/recipes.md does not show %s", file)
		}
	}
}

package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/weighbridge-io/weighbridge/bridge/consumer/consumertest"
	"github.com/weighbridge-io/weighbridge/bridge/consumer/relay"
	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/bridge/topology"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// markup is a name that must stay text.
const markup = `<img src=x onerror="document.title='run'">`

// plants stands in for a few gateways, with the history and serve running for them with the least rights.
type plants struct {
	*consumertest.Broker
	t          *testing.T
	now        message.Time
	database   string
	brokerAddr string
	// serveArgs has the monitor's user, and historyArgs the history's.
	serveArgs, historyArgs []string
	numbers                map[string]int
}

func newPlants(t *testing.T, database, moreConfig string) *plants {
	vhost := servertest.Rabbit(t)
	file := writeFile(t, "gateways: [south/planned]\ngroups: [{name: history}]\n%s", moreConfig)
	run(t, "topology", "apply", file, "--url", vhost.URL())
	urls := leastUsers(t, vhost, file)
	return &plants{
		Broker: consumertest.Connect(t, vhost.URL(), topology.Config{}), t: t, database: database, numbers: map[string]int{},
		brokerAddr:  vhost.Addr,
		now:         message.TimeOf(time.Now().Truncate(time.Minute)),
		serveArgs:   []string{"--config", file, "--url", urls["monitor"], "--database", database},
		historyArgs: []string{"history", "--config", file, "--url", urls["history"], "--database", database},
	}
}

// letter is the next message of a device of the site north.
func (p *plants) letter(gateway, device string, age time.Duration, data message.Data) relay.Letter {
	series := gateway + device + data.Type().Exchange()
	p.numbers[series]++
	event := consumertest.Event(device, p.numbers[series], data)
	event.Source, event.Time = message.Gateway{Site: "north", Name: gateway}.Source(), p.now.Add(-age)
	return consumertest.Letter(event)
}

func (p *plants) report(gateway string, health message.GatewayHealth) {
	health.Version, health.BufferLimit = "1.4.0", 1<<30
	health.Devices, health.Connected = 50, 50-health.Troubled
	if health.IntervalSeconds == 0 {
		health.IntervalSeconds = 3600
	}
	p.Publish(p.letter(gateway, message.GatewaySubject, 0, health))
}

// reportAll needs a serve that listens.
func (p *plants) reportAll() {
	p.report("a-sound", message.GatewayHealth{Config: &message.ConfigState{Version: p.now, Name: "filling.yaml", Digest: "5f1c0a9be3d2"}})
	p.report("b-unpushed", message.GatewayHealth{Config: &message.ConfigState{}})
	gone := append([]message.DeviceTrouble{{Device: markup, State: "disconnected", Reason: markup}}, missing(39)...)
	p.report("c-devices", message.GatewayHealth{Troubled: len(gone) + 2, Trouble: gone})
	p.report("d-behind", message.GatewayHealth{Backlog: 48_211, BufferBytes: 20 << 20})
	p.report("e-problem", message.GatewayHealth{Problems: []message.Problem{
		{Code: "clock_unset", Text: "The clock was never set", NextStep: "Check `timedatectl`."},
	}})
	alarms := []message.DeviceTrouble{
		{Device: "oven", State: "alarm too hot", Reason: "temperature went above 80 °C, and reached 91", ReasonSeconds: new(int64(400))},
		{Device: "oven", State: "alarm too dry", Reason: "humidity went below 20 %, and reached 12", ReasonSeconds: new(int64(90))},
	}
	p.report("f-alarm", message.GatewayHealth{Alarms: 2, Standing: alarms, Troubled: 1, Trouble: alarms[:1]})
	// This one reports as older agents do, with no Standing.
	silo := []message.DeviceTrouble{{Device: "silo", State: "alarm empty", Reason: "weight went below 500 kg, and reached 120"}}
	p.report("g-off", message.GatewayHealth{IntervalSeconds: 1, Alarms: 2, Troubled: 1, Trouble: silo})
}

func missing(count int) (devices []message.DeviceTrouble) {
	for i := range count {
		devices = append(devices, message.DeviceTrouble{
			Device: fmt.Sprint("scale-", i+1), State: "disconnected", Reason: "its connection was closed", ReasonSeconds: new(int64(600)),
		})
	}
	return devices
}

func weight(text string) *message.Decimal { return new(message.MustDecimal(text)) }

// produce sends an order of 300 packs on a scale with steps of 2 g, two trucks, three hours of a silo
// with a break, two pushes, a hole of two numbers, and a message that cannot be read.
func (p *plants) produce() {
	terms := message.OrderTerms{Target: weight("500"), Limits: &message.Limits{Under: weight("486"), Over: weight("520")}, Unit: "g"}
	letters := []relay.Letter{p.letter("a-sound", "filler", 2*time.Hour, message.OrderStarted{Order: "A/17", OrderTerms: terms})}
	chance := rand.New(rand.NewPCG(1, 2))
	for i := range 300 {
		grams := min(max(2*int64(252+4*chance.NormFloat64()), 486), 520)
		pack := message.WeightMeasured{Unit: "kg", Order: "A/17", Check: "in"}
		if i%100 == 99 {
			grams, pack.Check, pack.Doubts = 480, "under", []string{"short rest"}
		}
		pack.Net = message.Decimal{Coef: grams, Exp: -3}
		letters = append(letters, p.letter("a-sound", "filler", time.Hour-time.Duration(i)*time.Second, pack))
	}
	letters = append(letters, p.letter("a-sound", "filler", 50*time.Minute, message.ProductionCompleted{
		Order: "A/17", Started: p.now.Add(-2 * time.Hour), Count: 300, Unit: "kg", GiveAway: weight("1.100"), BelowT1: new(uint64(3)),
	}))
	for i, visit := range [][2]string{{"M-AB 123", "38200"}, {markup, "14020"}, {"M-AB 123", "13960"}} {
		truck := message.WeightMeasured{Net: *weight(visit[1]), Unit: "kg", Labels: map[string]string{"plate": visit[0]}}
		truck.Order = fmt.Sprint("T-", i)
		letters = append(letters, p.letter("a-sound", "gate", time.Duration(30-10*i)*time.Minute, truck))
		if i == 0 {
			p.numbers["a-sound"+"gate"+message.ExchangeEvents] += 2
		}
	}
	for minute := 180; minute > 0; minute-- {
		if age := time.Duration(minute) * time.Minute; minute/20 != 4 {
			letters = append(letters, p.letter("f-alarm", "silo", age, siloMinute(p.now.Add(-age), minute)))
		}
	}
	for _, gateway := range []string{"a-sound", "b-unpushed"} {
		letters = append(letters, p.letter(gateway, message.GatewaySubject, 0, message.ConfigPushed{Version: p.now, Action: message.ConfigClear}))
	}
	p.Publish(append(letters, consumertest.Raw("no JSON"))...)
}

func siloMinute(start message.Time, minute int) message.Aggregate {
	level := int64(8000 + 2500*math.Sin(float64(minute)/25))
	sample := &message.TimedValue{Value: message.Decimal{Coef: level}, Time: start}
	return message.Aggregate{Start: start, End: start.Add(time.Minute), Channels: map[string]message.ChannelStats{"weight": {
		Count: 60, Sum: message.Decimal{Coef: 60 * level}, Min: weight(fmt.Sprint(level - 250)), Max: weight(fmt.Sprint(level + 250)),
		Mean: new(float64(level)), StdDev: new(90.0), First: sample, Last: sample, Unit: "kg",
		Inflow: weight(fmt.Sprint(level / 100)), Outflow: weight("80"),
	}}}
}

// fill stores what produce sends.
func (p *plants) fill() {
	startBackend(p.t, p.historyArgs...)
	p.produce()
	servertest.Eventually(p.t, "the history to have all", func() bool {
		events, _ := export(p.t, p.database, "events")
		return len(events) == 4
	})
}

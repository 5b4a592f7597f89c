package torture

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/firmware-sim/mqttsim"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
)

const (
	// soakReadings is how often the gauges are read in a soak of any length, and printEvery how many
	// of those make one line.
	soakReadings = 360
	printEvery   = 24
	shortestSoak = time.Minute

	visitingGroups = 6
	megabyte       = 1e6
	// historyBytesPerSecond is well above what the history of a soak grows by.
	historyBytesPerSecond = 100 << 10
)

// soakSetup has every source. It is the default.
var soakSetup = Setup{Listener, QoS0, Sparkplug, Modbus, OPCUA, CBOR, WebSocket, SQLite}

// reconnects are the faults of a soak, as far as they fit its setup. They leave the agent's process alone.
var reconnects = []Fault{
	UplinkCut, UplinkDown, UplinkSlow, UplinkSilent, DevicesCut, DevicesSilent, SerialUnplugged, Reload,
	ModbusUnplugged, OPCUADown, OPCUASilent, SubscriptionCut, SubscriptionDown, SubscriptionSilent, MosquittoRestart,
}

// gauge is something that must stay flat.
type gauge struct {
	name string
	read func(context.Context, *rig) (float64, error)
	// rank is the share of a stretch's readings that lie below the one which stands for it.
	rank float64
	// slack is the rise that is allowed on top of a twentieth.
	slack float64
}

var gauges = []gauge{
	{name: "resident MB", rank: 0.5, slack: 1, read: func(ctx context.Context, r *rig) (float64, error) {
		bytes, err := r.metric(ctx, "process_resident_memory_bytes")
		return bytes / megabyte, err
	}},
	{name: "goroutines", rank: 0.5, slack: 3, read: func(ctx context.Context, r *rig) (float64, error) {
		return r.metric(ctx, "weighbridge_goroutines")
	}},
	{name: "descriptors", rank: 0.5, slack: 4, read: func(_ context.Context, r *rig) (float64, error) {
		open, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", r.gateway.PID()))
		return float64(len(open)), err
	}},
	// The folder grows and shrinks with the backlog, so its peaks are what can be compared.
	{name: "data folder MB", rank: 0.95, slack: 1, read: func(_ context.Context, r *rig) (float64, error) {
		bytes, err := servers.DiskUse(r.gateway.dataDir())
		return bytes / megabyte, err
	}},
}

// level is the value that stands for a stretch of readings.
func (g gauge) level(readings []float64) float64 {
	return slices.Sorted(slices.Values(readings))[int(g.rank*float64(len(readings)-1))]
}

// judge compares the last third of the readings with the middle one. The first is for warming up.
func (g gauge) judge(readings []float64) (report string, flat bool) {
	third := len(readings) / 3
	first := g.level(readings[:third])
	middle := g.level(readings[third : 2*third])
	last := g.level(readings[2*third:])
	return fmt.Sprintf("%s: %.1f, %.1f and %.1f in the three thirds; at most %.1f", g.name, first, middle, last, slices.Max(readings)),
		last <= middle*1.05+g.slack
}

// Soak keeps one agent running while devices come and go, commands arrive and links break. It
// fails if the agent's use of anything grows, or if the judge finds fault with what arrived.
func (t Trial) Soak(ctx context.Context, duration time.Duration) error {
	if duration < shortestSoak {
		return fmt.Errorf("a soak takes at least %v", shortestSoak)
	}
	if t.Setup == nil {
		t.Setup = soakSetup
	}
	return t.withBrokers(ctx, t.Setup, func(brokers *Brokers) error {
		round := t.round("soak")
		round.historyBytes = diskBytes + historyBytesPerSecond*int64(duration.Seconds())
		var growth error
		tally, err := round.play(ctx, brokers, func(r *rig) error {
			readings, err := r.soak(ctx, duration, t.Out)
			if err != nil {
				return err
			}
			for i, gauge := range gauges {
				report, flat := gauge.judge(readings[i])
				fmt.Fprintln(t.Out, report)
				if !flat {
					growth = errors.Join(growth, fmt.Errorf("not flat: %s", report))
				}
			}
			return growth
		})
		if err == nil {
			fmt.Fprintf(t.Out, "All stayed flat, and the judge found nothing: %v\n", tally)
		}
		return err
	})
}

// soak returns the readings of each gauge.
func (r *rig) soak(ctx context.Context, duration time.Duration, out io.Writer) (readings [][]float64, err error) {
	err = withChannel(r.consumers.plantVhost.URL(), func(channel *amqp.Channel) error { return r.fillCommandMemory(ctx, channel) })
	if err != nil {
		return nil, err
	}
	stay, leave := context.WithCancel(ctx)
	var visitors errgroup.Group
	defer func() {
		leave()
		err = errors.Join(err, visitors.Wait())
	}()
	for group := range visitingGroups {
		chance := rand.New(rand.NewPCG(r.chance.Uint64(), 0))
		visitors.Go(func() error { return r.visit(stay, fmt.Sprintf("guest%d-", group+1), chance) })
	}

	fitting := slices.DeleteFunc(slices.Clone(reconnects), func(f Fault) bool { return !f.fits(r.setup) })
	readings = make([][]float64, len(gauges))
	began, nextFault := time.Now(), time.Now()
	for count := 1; count <= soakReadings; count++ {
		due := began.Add(duration / soakReadings * time.Duration(count))
		for time.Now().Before(due) {
			if time.Now().After(nextFault) {
				err = r.inflict(ctx, pick(r.chance, fitting))
				nextFault = time.Now().Add(r.between(5*time.Second, 15*time.Second))
			} else {
				err = r.wait(ctx, shortestGap)
			}
			if err != nil {
				return nil, err
			}
		}
		line := fmt.Sprintf("%8v", time.Since(began).Round(time.Second))
		for i, gauge := range gauges {
			value, err := gauge.read(ctx, r)
			if err != nil {
				return nil, err
			}
			readings[i] = append(readings[i], value)
			line += fmt.Sprintf("  %6.1f %s", value, gauge.name)
		}
		r.timeline.log.Print(line)
		if count%printEvery == 0 {
			fmt.Fprintln(out, line)
		}
	}
	return readings, nil
}

// fillCommandMemory sends more commands than the agent remembers. At a round's pace that memory
// would grow for most of an hour, and look like a leak or hide one.
func (r *rig) fillCommandMemory(ctx context.Context, channel *amqp.Channel) error {
	const commands = 2000
	sensors := []string{"single-sensor-1", "single-sensor-2", "wide-sensor-1", "wide-sensor-2"}
	const batch = 200 // fewer than may wait for one device
	for sent := 1; sent <= commands; sent++ {
		body := fmt.Appendf(nil, `{"id":"order-%d","type":%q,"expirytime":"%v","data":{"order":"%[1]d"}}`,
			sent, message.CommandStartOrder, message.TimeOf(time.Now().Add(r.Patience)))
		key := gatewayName.Key(sensors[sent%len(sensors)])
		err := channel.PublishWithContext(ctx, message.ExchangeCommands, key, false, false, amqp.Publishing{Body: body})
		if err == nil && sent%batch == 0 {
			err = r.gateway.Await(ctx, func(context.Context) error {
				if started := len(r.consumers.collector.Of(message.TypeOrderStarted, "")); started < sent {
					return fmt.Errorf("%d of %d orders have started", started, sent)
				}
				return nil
			})
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// visit brings the same few devices back until ctx ends. They log out, or are unplugged, by turns.
func (r *rig) visit(ctx context.Context, prefix string, chance *rand.Rand) error {
	seconds := func(least, most int) time.Duration { return time.Duration(least+chance.IntN(most-least)) * time.Second }
	for logOut := true; pause(ctx, seconds(3, 10)) == nil; logOut = !logOut {
		config, length := mqttsim.Config{Prefix: prefix, Scales: 2, Sensors: 1, Rate: 10}, seconds(3, 20)
		config.WebSocket = r.setup.has(WebSocket) && chance.IntN(3) == 0
		if logOut {
			config.Duration = length - time.Second
		}
		plant, err := r.inlet.newPlant(config, chance.Uint64())
		if err != nil {
			return err
		}
		stay, unplug := context.WithTimeout(ctx, length)
		_ = plant.Run(stay) // its only error is that they were unplugged
		unplug()
		r.devices.noteVisit(plant.Truth())
	}
	return nil
}

// metric reads one that has no labels.
func (r *rig) metric(ctx context.Context, name string) (value float64, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+r.gateway.httpAddr+"/metrics", nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(page), "\n"+name+" ")
	if _, err := fmt.Sscan(rest, &value); err != nil {
		return 0, fmt.Errorf("/metrics has no %s: %w", name, err)
	}
	return value, nil
}

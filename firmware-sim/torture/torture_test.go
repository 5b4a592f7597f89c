package torture

import (
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// shortRounds hold every feature between them, and every kind of fault but BrokerRestart, which takes too long.
var shortRounds = map[string]Round{
	"strict": {Setup: Setup{Listener, QoS0, Sparkplug, Modbus, CBOR, WebSocket, SQLite}, BufferSize: "1MiB", Faults: []Fault{
		UplinkSlow, Kill, SlowDisk, PowerCut, HistoryKill, DevicesSilent, Restart, Reload, FullDisk, KillAtStart,
		UplinkSilent, HistoryPowerCut, SerialUnplugged, ModbusUnplugged, DamagedIndex, DevicesMuted, DevicesCut, UplinkCut,
	}},
	"refusing": {Setup: Setup{Listener, TLS, QoS0, OPCUA, WebSocket, Postgres}, Faults: []Fault{
		RefusingQueue, PostgresCrash, Kill, OPCUASilent, DevicesCut, Shedding, PostgresStop, OPCUADown, PowerCut,
	}},
	"damaged": {Setup: Setup{Listener, Modbus, SQLite}, Faults: []Fault{UplinkDown, DamagedData, PowerCut}},
	"mosquitto": {Setup: Setup{Mosquitto, TLS, QoS0, Sparkplug, SQLite}, Faults: []Fault{
		SubscriptionCut, Kill, MosquittoRestart, DevicesCut, SubscriptionMuted, DevicesSilent, SubscriptionSilent, PowerCut, SubscriptionDown, DevicesMuted,
	}},
	"plugin": {Setup: Setup{RabbitMQTT, Sparkplug, CBOR, SQLite}, Faults: []Fault{Kill, SubscriptionCut, DevicesCut, PowerCut, BrokerAlarm, BrokerKill}},
	"sites":  {Setup: Setup{Listener, TLS, SQLite, Sites}, Faults: []Fault{SiteLinkSlow, SiteLinkCut, Kill, SiteLinkSilent, SiteLinkDown, CentreKill}},
}

func TestSystem_ThePromiseHoldsInEverySetupUnderEveryKindOfFault(t *testing.T) {
	programs := Programs{Agent: servertest.Build(t, "./cmd/weighbridge"), Backend: servertest.Build(t, "./cmd/weighbridge-backend")}
	brokers, err := StartBrokers(t.Context(), features())
	servertest.Must(t, err)
	defer func() { servertest.Must(t, brokers.Close()) }()
	// Rounds mostly wait, so all run at once, however many cores there are.
	var playing sync.WaitGroup
	for name, round := range shortRounds {
		playing.Go(func() {
			t.Run(name, func(t *testing.T) {
				// Not t.TempDir, so that the logs of a failure stay.
				dir, err := os.MkdirTemp("", "weighbridge-torture-")
				servertest.Must(t, err)
				round.Programs, round.Dir = programs, dir
				tally, err := round.Play(t.Context(), brokers)
				if err != nil {
					t.Fatalf("%v\nThe logs are in %s", errors.Join(err, brokers.keepLogs(dir)), dir)
				}
				t.Log(tally)
				hasMeters := round.Setup.has(QoS0, Sparkplug, Modbus, OPCUA)
				if tally.Samples == 0 || len(tally.Results) == 0 || hasMeters != (tally.Counted > 0) {
					t.Error("the round tried nothing")
				}
			})
		})
	}
	playing.Wait()
}

func TestShortRoundsHaveEveryFeatureAndKindOfFault(t *testing.T) {
	played, used := []Fault{BrokerRestart}, Setup{}
	for _, round := range shortRounds {
		played = append(played, round.Faults...)
		used = append(used, round.Setup...)
	}
	for fault := range kinds {
		if !slices.Contains(played, fault) {
			t.Errorf("no short round has %s", fault)
		}
	}
	for _, feature := range features() {
		if !used.has(feature) {
			t.Errorf("no short round has %s", feature)
		}
	}
}

func TestASeedGivesOnePlan(t *testing.T) {
	const faults = 1234
	rounds := Trial{Seed: 7}.plan(faults)
	if !reflect.DeepEqual(rounds, Trial{Seed: 7}.plan(faults)) || slices.Equal(rounds[0].Faults, Trial{Seed: 8}.plan(faults)[0].Faults) {
		t.Error("the plan does not follow the seed")
	}
	total := 0
	for i, round := range rounds {
		total += len(round.Faults)
		relaxing := map[Fault]int{}
		for _, fault := range round.Faults {
			relaxing[fault]++
			if !fault.fits(round.Setup) {
				t.Errorf("round %d has %s with %v", i+1, fault, round.Setup)
			}
		}
		if relaxing[DamagedData] > 0 && relaxing[DamagedData]+relaxing[RefusingQueue] > 1 {
			t.Errorf("round %d relaxes the judge twice: %v", i+1, round.Faults)
		}
	}
	if total != faults {
		t.Errorf("%d faults, want %d", total, faults)
	}
}

func TestEverySeedHasEveryFeatureInTheDefaultRun(t *testing.T) {
	for seed := range uint64(100) {
		var used Setup
		for _, round := range (Trial{Seed: seed}).plan(200) {
			used = append(used, round.Setup...)
		}
		for _, feature := range features() {
			if !used.has(feature) {
				t.Errorf("seed %d has no round with %s", seed, feature)
			}
		}
	}
}

func TestASetupIsCompletedOrRefused(t *testing.T) {
	for names, want := range map[string]string{
		"tls":                "listener,tls,sqlite",
		"postgres,mosquitto": "mosquitto,postgres",
		"sqlite,postgres":    "a round can have only one of sqlite,postgres",
		"mqtt":               `there is no feature "mqtt"`,
	} {
		setup, err := ParseSetup(strings.Split(names, ","))
		got := setup.String()
		if err != nil {
			got = err.Error()
		}
		if !strings.HasPrefix(got, want) {
			t.Errorf("%s gave %s, want %s", names, got, want)
		}
	}
}

func TestFlawsStillApply(t *testing.T) {
	root, err := servers.ModuleRoot()
	servertest.Must(t, err)
	for _, flaw := range flaws {
		if source, err := flaw.patched(root); !strings.Contains(source, flaw.flawed) {
			t.Errorf("%s: %v", flaw.name, err)
		}
	}
	moved := flaw{name: "moved", file: filepath.Join("edge", "agent.go"), sound: "no such text"}
	if _, err := moved.patched(root); err == nil || !strings.Contains(err.Error(), "no longer applies") {
		t.Errorf("a stale patch gave %v", err)
	}
}

func TestOnlyLastingGrowthFailsASoak(t *testing.T) {
	memory, folder := gauges[0], gauges[3]
	for name, c := range map[string]struct {
		gauge gauge
		at    func(i int) int
		flat  bool
	}{
		"warming up":       {memory, func(i int) int { return min(10+i/10, 20) }, true},
		"a spike":          {memory, func(i int) int { return 20 + 30*(i/350) }, true},
		"a slow leak":      {memory, func(i int) int { return 20 + i/40 }, false},
		"segments removed": {folder, func(i int) int { return 3 + i%50/10 }, true},
		"segments kept":    {folder, func(i int) int { return 3 + i/10 }, false},
	} {
		readings := make([]float64, soakReadings)
		for i := range readings {
			readings[i] = float64(c.at(i))
		}
		if report, flat := c.gauge.judge(readings); flat != c.flat {
			t.Errorf("%s: flat is %v for %s", name, flat, report)
		}
	}
}

package torture

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/weighbridge-io/weighbridge/firmware-sim/servers"
	"github.com/weighbridge-io/weighbridge/firmware-sim/servers/servertest"
)

// shortRounds hold every kind of fault between them but BrokerRestart, which takes too long.
var shortRounds = map[string]Round{
	"broker": {Faults: []Fault{BrokerAlarm, BrokerKill}},
	"strict": {BufferSize: "1MiB", Faults: []Fault{
		UplinkSlow, Kill, SlowDisk, PowerCut, HistoryKill, DevicesSilent, Restart, Reload, FullDisk, KillAtStart,
		UplinkSilent, HistoryPowerCut, SerialUnplugged, DamagedIndex, DevicesCut, UplinkCut,
	}},
	"refusing": {Faults: []Fault{RefusingQueue, Kill, Shedding, PowerCut}},
	"damaged":  {Faults: []Fault{UplinkDown, DamagedData, PowerCut}},
}

func TestMain(m *testing.M) {
	// Rounds mostly wait, so more of them than there are cores can run at once.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	m.Run()
}

func TestSystem_ThePromiseHoldsUnderEveryKindOfFault(t *testing.T) {
	programs := Programs{Agent: servertest.Build(t, "./cmd/weighbridge"), Backend: servertest.Build(t, "./cmd/weighbridge-backend")}
	for name, round := range shortRounds {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := new(Broker)
			if name == "broker" {
				broker.Node = servertest.PrivateRabbit(t)
				broker.Broker = broker.Node.Broker
			} else {
				broker.Broker = servertest.Rabbit(t).Broker
			}
			// Not t.TempDir, so that the logs of a failure stay.
			dir, err := os.MkdirTemp("", "weighbridge-torture-")
			servertest.Must(t, err)
			round.Programs, round.Broker, round.Dir, round.Seed = programs, broker, dir, 1
			tally, err := round.Play(t.Context())
			if err != nil {
				t.Fatalf("%v\nThe seed was %d, and the logs are in %s", err, round.Seed, dir)
			}
			if t.Log(tally); tally.Samples == 0 || len(tally.Results) == 0 {
				t.Error("the round tried nothing")
			}
		})
	}
}

func TestShortRoundsHaveEveryKindOfFault(t *testing.T) {
	played := []Fault{BrokerRestart}
	for _, round := range shortRounds {
		played = append(played, round.Faults...)
	}
	for _, fault := range append(slices.Collect(maps.Keys(weights)), RefusingQueue, DamagedData) {
		if !slices.Contains(played, fault) {
			t.Errorf("no short round has %s", fault)
		}
	}
}

func TestASeedGivesOnePlan(t *testing.T) {
	const faults = 1234
	rounds := Trial{Seed: 7}.plan(nil, faults)
	if !reflect.DeepEqual(rounds, Trial{Seed: 7}.plan(nil, faults)) || slices.Equal(rounds[0].Faults, Trial{Seed: 8}.plan(nil, faults)[0].Faults) {
		t.Error("the plan does not follow the seed")
	}
	total := 0
	for i, round := range rounds {
		total += len(round.Faults)
		if at := slices.Index(round.Faults, DamagedData); at >= 0 &&
			(slices.Contains(round.Faults[at+1:], DamagedData) || slices.Contains(round.Faults, RefusingQueue)) {
			t.Errorf("round %d relaxes the judge twice: %v", i+1, round.Faults)
		}
	}
	if total != faults {
		t.Errorf("%d faults, want %d", total, faults)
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

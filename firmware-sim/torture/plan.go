package torture

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

const (
	faultsPerRound = 40
	// faultsPerDamagedRound is low because each has one damage: the report of a second could hide
	// that the first went unreported.
	faultsPerDamagedRound = 10
)

// bufferSizes go from one whose ring goes round every few seconds to the default.
var bufferSizes = []string{"1MiB", "8MiB", "1GiB"}

// plan shares that many faults out among rounds. Of every four, one is strict, one has a refusing
// queue, and two short ones have damaged data.
func (t Trial) plan(faults int) (rounds []Round) {
	chance := rand.New(rand.NewPCG(t.Seed, 0))
	setups := dealSetups(chance, faults/faultsPerDamagedRound+1)
	for faults > 0 {
		round := t.round(fmt.Sprint("round-", len(rounds)+1))
		round.Seed, round.BufferSize = chance.Uint64(), pick(chance, bufferSizes)
		if round.Setup == nil {
			round.Setup = setups[len(rounds)]
		}
		count := faultsPerRound
		switch len(rounds) % 4 {
		case 1, 3:
			round.Faults, count = []Fault{DamagedData}, faultsPerDamagedRound
		case 2:
			round.Faults = slices.Repeat([]Fault{RefusingQueue}, faultsPerRound/8)
		}
		deck := deckFor(round.Setup)
		for len(round.Faults) < count {
			round.Faults = append(round.Faults, pick(chance, deck))
		}
		chance.Shuffle(count, func(i, j int) { round.Faults[i], round.Faults[j] = round.Faults[j], round.Faults[i] })
		round.Faults = round.Faults[:min(count, faults)]
		rounds = append(rounds, round)
		faults -= len(round.Faults)
	}
	return rounds
}

// deckFor has each fault that the setup allows, as often as its weight says.
func deckFor(setup Setup) (deck []Fault) {
	for _, fault := range slices.Sorted(maps.Keys(kinds)) {
		if fault.fits(setup) {
			deck = append(deck, slices.Repeat([]Fault{fault}, kinds[fault].weight)...)
		}
	}
	return deck
}

func pick[T any](chance *rand.Rand, choices []T) T { return choices[chance.IntN(len(choices))] }

package torture

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Feature is a part of the product that only some rounds use.
type Feature string

// The features. docs/torture.md says what each adds to a round.
const (
	Listener   Feature = "listener"
	Mosquitto  Feature = "mosquitto"
	RabbitMQTT Feature = "rabbitmq-mqtt"
	TLS        Feature = "tls"
	QoS0       Feature = "qos0"
	Sparkplug  Feature = "sparkplug"
	Modbus     Feature = "modbus"
	OPCUA      Feature = "opcua"
	CBOR       Feature = "cbor"
	WebSocket  Feature = "websocket"
	SQLite     Feature = "sqlite"
	Postgres   Feature = "postgres"
	Sites      Feature = "sites"

	none Feature = ""
)

// choices are what a setup is made of: it takes one entry from each. An entry that is listed twice
// is taken twice as often.
var choices = [][]Feature{
	{Listener, Listener, Listener, Mosquitto, RabbitMQTT},
	{TLS, none, none},
	{QoS0, none},
	{Sparkplug, none},
	{Modbus, none},
	{OPCUA, none, none},
	{CBOR, none},
	{WebSocket, none},
	{SQLite, SQLite, Postgres},
	{Sites, none, none, none},
}

// features lists each feature once.
func features() []Feature {
	return slices.DeleteFunc(slices.Compact(slices.Concat(choices...)), func(f Feature) bool { return f == none })
}

// Setup is the features of one round.
type Setup []Feature

// plainSetup has only what no round can do without.
var plainSetup = Setup{Listener, SQLite}

// ParseSetup takes the names of features. It adds the listener and SQLite unless others take their place.
func ParseSetup(names []string) (Setup, error) {
	for _, name := range names {
		if !slices.Contains(features(), Feature(name)) {
			return nil, fmt.Errorf("there is no feature %q; the choices are %v", name, Setup(features()))
		}
	}
	var setup Setup
	for _, choice := range choices {
		named := slices.DeleteFunc(slices.Compact(slices.Clone(choice)), func(f Feature) bool { return !slices.Contains(names, string(f)) })
		switch {
		case len(named) > 1:
			return nil, fmt.Errorf("a round can have only one of %v", Setup(named))
		case len(named) == 1:
			setup = append(setup, named[0])
		case plainSetup.has(choice[0]):
			setup = append(setup, choice[0])
		}
	}
	return setup, nil
}

// has reports whether the setup has any of those.
func (s Setup) has(wanted ...Feature) bool {
	return slices.ContainsFunc(wanted, func(f Feature) bool { return slices.Contains(s, f) })
}

func (s Setup) String() string {
	names := make([]string, len(s))
	for i, feature := range s {
		names[i] = string(feature)
	}
	return strings.Join(names, ",")
}

// dealSetups shuffles each choice and uses it up before it is shuffled again, so that any seed has
// every feature within its first five rounds.
func dealSetups(chance *rand.Rand, rounds int) []Setup {
	setups := make([]Setup, rounds)
	for _, choice := range choices {
		var order []int
		for round := range setups {
			if round%len(choice) == 0 {
				order = chance.Perm(len(choice))
			}
			if feature := choice[order[round%len(choice)]]; feature != none {
				setups[round] = append(setups[round], feature)
			}
		}
	}
	return setups
}

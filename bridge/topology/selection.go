package topology

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Selection lists AMQP binding keys for each exchange: * is one level, # is any number of them.
type Selection struct {
	Events     []string `yaml:"events"`
	Aggregates []string `yaml:"aggregates"`
	Live       []string `yaml:"live"`
	Health     []string `yaml:"health"`
	MQTT       []string `yaml:"mqtt"`
}

type selected struct {
	setting, exchange string
	// shape is that of the exchange's routing keys, where all have one length.
	shape string
	keys  []string
}

func (s Selection) byExchange() []selected {
	return []selected{
		{"events", message.ExchangeEvents, "SITE.GATEWAY.DEVICE.TYPE", s.Events},
		{"aggregates", message.ExchangeAggregates, "SITE.GATEWAY.DEVICE", s.Aggregates},
		{"live", message.ExchangeLive, "SITE.GATEWAY.DEVICE.current", s.Live},
		{"health", message.ExchangeHealth, "", s.Health},
		{"mqtt", message.ExchangeMQTT, "", s.MQTT},
	}
}

// Validate refuses a key that no message could match.
func (s Selection) Validate() error {
	for _, source := range s.byExchange() {
		for i, key := range source.keys {
			if problem := keyProblem(key, source.shape); problem != "" {
				return fmt.Errorf("%s[%d]: %s", source.setting, i, problem)
			}
		}
	}
	return nil
}

func keyProblem(key, shape string) string {
	levels := strings.Split(key, ".")
	fixed := slices.DeleteFunc(slices.Clone(levels), func(level string) bool { return level == "#" })
	partWild := func(level string) bool { return level != "*" && strings.ContainsAny(level, "*#") }
	want := strings.Count(shape, ".") + 1
	hasHash := len(fixed) < len(levels)
	canMatch := len(fixed) == want || (hasHash && len(fixed) < want)
	switch {
	case key == "" || len(key) > message.MaxShortString:
		return "must be 1 to 255 bytes long"
	case slices.ContainsFunc(fixed, partWild):
		return fmt.Sprintf("in %q, * and # must each be a whole level, between dots", key)
	case shape != "" && !canMatch:
		return fmt.Sprintf("%q can never match: the keys are %s; use * for any one level and # for several", key, shape)
	}
	return ""
}

// Bindings binds the exchange destination to what is selected.
func (s Selection) Bindings(destination string) []Binding {
	var bindings []Binding
	for _, source := range s.byExchange() {
		for _, key := range source.keys {
			bindings = append(bindings, Binding{Source: source.exchange, Destination: destination, ToExchange: true, Key: key})
		}
	}
	return bindings
}

// Matches reports whether the broker would route such a message to the selection.
func (s Selection) Matches(exchange, routingKey string) bool {
	levels := strings.Split(routingKey, ".")
	return slices.ContainsFunc(s.byExchange(), func(source selected) bool {
		return source.exchange == exchange && slices.ContainsFunc(source.keys, func(key string) bool {
			return matches(strings.Split(key, "."), levels)
		})
	})
}

// matches goes back only to the latest #, so its time is at most the product of the lengths.
func matches(pattern, levels []string) bool {
	afterHash, swallowed := -1, 0
	at := 0
	for next := 0; next < len(levels); {
		switch {
		case at < len(pattern) && pattern[at] == "#":
			at++
			afterHash, swallowed = at, next
		case at < len(pattern) && (pattern[at] == "*" || pattern[at] == levels[next]):
			at++
			next++
		case afterHash >= 0:
			swallowed++
			at, next = afterHash, swallowed
		default:
			return false
		}
	}
	return !slices.ContainsFunc(pattern[at:], func(level string) bool { return level != "#" })
}

package payload

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/mqtt"
)

// filter is a route's topic.
type filter struct {
	// plain is the MQTT filter, and levels are its parts.
	plain  string
	levels []string
	// names has the name of each level, or "".
	names []string
}

var namedLevel = lazyPattern(`^\{(\w+)(\.\.\.)?\}$`)

func parseFilter(topic string) (filter, error) {
	if topic == "" {
		return filter{}, errors.New("is missing; write one such as plant/{device}/data, in quotes if it starts with { or #")
	}
	f := filter{levels: strings.Split(topic, "/")}
	f.names = make([]string, len(f.levels))
	for i, level := range f.levels {
		named := namedLevel().FindStringSubmatch(level)
		switch {
		case named == nil && strings.ContainsAny(level, "{}"):
			return f, fmt.Errorf("%q: a {name} must be a whole level", level)
		case level == "*":
			return f, errors.New("* is no wildcard in MQTT; write + for one level or # for the rest")
		case named == nil:
			continue
		case f.has(named[1]), named[1] == "topic", named[1] == "payload":
			return f, fmt.Errorf("the name {%s} is taken; choose another", named[1])
		}
		f.names[i], f.levels[i] = named[1], "+"
		if named[2] != "" {
			f.levels[i] = "#"
		}
	}
	f.plain = strings.Join(f.levels, "/")
	switch {
	case !mqtt.ValidFilter(f.plain):
		return f, errors.New("+ and # must be whole levels, and # or {name...} must come last")
	case strings.HasPrefix(topic, "$"):
		return f, errors.New("topics that start with $ are a broker's own, and cannot be routed")
	case f.levels[0] == "devices" && mqtt.Overlap(f.plain, mqtt.CommandTopic("+")):
		return f, errors.New("also matches devices/+/cmd, where the agent sends commands; end it in a fixed level such as /raw")
	}
	return f, nil
}

func (f filter) has(name string) bool { return slices.Contains(f.names, name) }

// namedLevels gives the named parts of a topic that f matches.
func (f filter) namedLevels(topic string) map[string]string {
	named := map[string]string{}
	for i, level := range strings.SplitN(topic, "/", len(f.levels)) {
		if f.names[i] != "" {
			named[f.names[i]] = level
		}
	}
	return named
}

// deviceTopic is the usual meaning of a filter of the form devices/<id>/<level>, or "".
func (f filter) deviceTopic() Meaning { return usualMeaning(f.levels) }

func usualMeaning(levels []string) Meaning {
	if len(levels) != 3 || levels[0] != "devices" {
		return ""
	}
	return deviceTopics[levels[2]]
}

// startsWild reports whether the first level is a wildcard. Such a filter leaves the devices/
// topics their usual meaning, as MQTT's leave the $ topics alone.
func (f filter) startsWild() bool { return f.levels[0] == "+" || f.levels[0] == "#" }

// covers reports whether f matches every topic that other does.
func (f filter) covers(other filter) bool {
	if f.startsWild() && other.levels[0] == "devices" {
		return false
	}
	for i, level := range f.levels {
		switch {
		case level == "#":
			return true
		case i == len(other.levels), other.levels[i] == "#", level != "+" && level != other.levels[i]:
			return false
		}
	}
	return len(f.levels) == len(other.levels)
}

package aggregate

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// maxNamedChannels is how many of a device's channels a problem lists.
const maxNamedChannels = 6

// lookAt gives the newest value of a channel that a rule watches. If there is none to go by, it
// says why, and what to do.
func (c *call) lookAt(name string) (channel *message.Channel, why, nextStep string) {
	const checkDevice = "Check the device, its power and its connection."
	fields := &c.live.fields
	at := fields.channelIndex(name, 0)
	switch {
	case !c.clock.started:
		return nil, "the device has sent no sample yet", checkDevice
	case !c.presence.connected:
		return nil, "the device is disconnected", checkDevice + " If it reports only on change, set disconnect_after."
	case at < 0:
		return nil, fmt.Sprintf("it watches the channel %q, and the device sends %s", name, fields.namesLike(name)),
			"Name the channel as the device does, or give the setting only to the devices that have it."
	case ruleOf[*silenceRule](c.Device).hasStopped(name, c):
		return nil, fmt.Sprintf("the channel %q last came at %s, and the device still sends others", name, fields.channels[at].time),
			"Check the sensor and its wiring. If the channel comes only when it changes, set disconnect_after."
	case fields.channels[at].Missing:
		return nil, fmt.Sprintf("the channel %q has no value", name), "Check the sensor and its wiring."
	}
	return &fields.channels[at].Channel, "", ""
}

// namesLike lists the channels for people, starting with those that resemble wanted.
func (f *latestFields) namesLike(wanted string) string {
	var alike, others []string
	wanted = strings.ToLower(wanted)
	for i := range f.channels {
		name := f.channels[i].Name
		if lower := strings.ToLower(name); strings.Contains(lower, wanted) || strings.Contains(wanted, lower) {
			alike = append(alike, strconv.Quote(name))
		} else {
			others = append(others, strconv.Quote(name))
		}
	}
	names := slices.Concat(alike, others)
	switch {
	case len(names) == 0:
		return "no numbers"
	case len(names) > maxNamedChannels:
		return fmt.Sprintf("%s and %d more", strings.Join(names[:maxNamedChannels], ", "), len(names)-maxNamedChannels)
	}
	return strings.Join(names, ", ")
}

// unitProblems names the first setting whose unit cannot be converted to the channel's.
func unitProblems(channel *message.Channel, settings ...*message.Quantity) []message.Problem {
	for _, setting := range settings {
		if setting == nil || setting.Unit == "" {
			continue
		}
		problem := message.Problem{Code: "unit_unknown", NextStep: "Give the channel a unit of weight, or write the setting without one."}
		_, converts := setting.In(channel.Unit)
		switch {
		case channel.Unit == "":
			problem.Text = fmt.Sprintf("The channel %q has no unit, so the setting %s is taken as %s.", channel.Name, setting, setting.Value)
		case !converts:
			problem.Text = fmt.Sprintf("The channel %q is in %.20q, so the setting %s is not applied.", channel.Name, channel.Unit, setting)
		default:
			continue
		}
		return []message.Problem{problem}
	}
	return nil
}

package status

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/weighbridge-io/weighbridge/bridge/message"
	"github.com/weighbridge-io/weighbridge/edge/pipeline"
	"github.com/weighbridge-io/weighbridge/scales"
)

// Device is one scale or sensor.
type Device struct {
	pipeline.DeviceStatus
	State
	// Reading is the main channel's value with its unit, in the digits that the device gave.
	Reading string `json:"reading"`
	// Others has the other channels in the same way, each after its name, and then the labels.
	Others []string `json:"others,omitempty"`
	// Errors counts invalid messages, or the unreadable frames of a device with a Link.
	Errors uint64 `json:"errors"`
	// Link is set for a device that the gateway reads itself.
	Link *scales.Status `json:"link,omitempty"`
}

// judgedDevice is a device with its State, which is much cheaper to make than a Device.
type judgedDevice struct {
	*pipeline.DeviceStatus
	link  *scales.Status
	state State
}

func judge(device *pipeline.DeviceStatus, link *scales.Status, now message.Time) judgedDevice {
	return judgedDevice{device, link, stateOf(device, link, now)}
}

// byUrgency puts, of disconnected devices, the one that went last first.
func byUrgency(a, b judgedDevice) int {
	order := cmp.Compare(a.state.urgency(), b.state.urgency())
	if order == 0 && a.state.Summary == "disconnected" {
		return cmp.Compare(b.GoneAt, a.GoneAt)
	}
	return order
}

func (d judgedDevice) described() Device {
	device := Device{DeviceStatus: *d.DeviceStatus, State: d.state, Errors: d.Invalid, Link: d.link}
	if d.link != nil {
		device.Errors += d.link.InvalidFrames
	}
	main := mainChannel(d.Values)
	for _, name := range slices.Sorted(maps.Keys(d.Values)) {
		text := "no value"
		if value := d.Values[name]; value != nil {
			text = strings.TrimSpace(value.String() + " " + d.UnitOf(name))
		}
		if name == main {
			device.Reading = cmp.Or(string(d.Condition), text)
		} else {
			device.Others = append(device.Others, name+" "+text)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(d.Labels)) {
		device.Others = append(device.Others, name+" "+d.Labels[name])
	}
	if device.Reading != "" && main != message.ChannelWeight && main != message.ChannelValue {
		device.Reading = main + " " + device.Reading
	}
	return device
}

// mainChannel is the weight, else the bare value, else the first by name.
func mainChannel(values map[string]*message.Decimal) (main string) {
	for _, name := range []string{message.ChannelWeight, message.ChannelValue} {
		if _, found := values[name]; found {
			return name
		}
	}
	for name := range values {
		if main == "" || name < main {
			main = name
		}
	}
	return main
}

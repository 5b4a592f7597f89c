package aggregate

import (
	"fmt"

	"github.com/weighbridge-io/weighbridge/bridge/message"
)

// Problems says what keeps the device's rules from working. The texts do not name the device.
func (d *Device) Problems(message.Instant) (problems []message.Problem) {
	for _, rule := range d.settings.Alarms {
		if d.clock.started && d.live.channelIndex(rule.Channel, 0) < 0 {
			problems = append(problems, message.Problem{
				Code:     "alarm_blind",
				Text:     fmt.Sprintf("The alarm %q watches the channel %q, which the device does not send.", rule.name(), rule.Channel),
				NextStep: "Correct the alarm's channel.",
			})
		}
	}
	return problems
}
